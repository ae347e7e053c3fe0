// Recurrent primitives. Each layer and direction is a matmul over all steps, and then a loop.
#include "cpu/pengdnn/problem.hpp"
#include "cpu/pengdnn/rivals.hpp"

namespace dnnl {
namespace impl {
namespace cpu {
namespace pengdnn {
namespace {

class layers_t {
 public:
  layers_t(problem_t& problem, const rnn_pd_t& pd, memory_desc_t& input_weights,
           memory_desc_t& state_weights)
      : problem_(problem),
        pd_(pd),
        input_weights_(input_weights),
        state_weights_(state_weights),
        size_(pd.DIC() + pd.is_lstm() * pd.DHC()),
        gates_(problem.temporary({pd.T(), pd.MB(), pd.G(), pd.DHC()})),
        first_(problem.temporary({pd.MB(), size_})) {}

  void add_all() {
    // A layer's input is used up before its loop starts, so all can share one result.
    const tensor_t states = problem_.temporary({pd_.T(), pd_.MB(), size_});
    const tensor_t results = states.slice(2, 0, pd_.DIC());
    const tensor_t x = problem_.as_floats(problem_.tensor(DNNL_ARG_SRC_LAYER));
    const tensor_t out = problem_.tensor(DNNL_ARG_DST_LAYER);
    for (direction_ = 0; direction_ < pd_.D() && problem_.is_ours(); ++direction_) {
      const bool is_reversed = direction_ == 1 || pd_.direction() == dnnl_unidirectional_right2left;
      for (layer_ = 0; layer_ < pd_.L(); ++layer_) {
        add_layer(layer_ == 0 ? x : results, states, is_reversed);
        const tensor_t last = states.at(0, is_reversed ? 0 : pd_.T() - 1);
        if (pd_.with_dst_iter())
          problem_.compute(own(DNNL_ARG_DST_ITER), last.slice(1, 0, pd_.DIC()));
        if (pd_.with_dst_iter_c()) problem_.compute(own(DNNL_ARG_DST_ITER_C), memory_of(last));
      }
      const bool is_sum = pd_.direction() == dnnl_bidirectional_sum;
      output_t part = out.slice(2, is_sum ? 0 : direction_ * pd_.DIC(), pd_.DIC());
      problem_.compute(is_sum && direction_ == 1 ? part.then(PENGDNN_SUM, 1) : part, results);
    }
  }

 private:
  // This layer's and direction's part of an argument.
  tensor_t own(int arg) { return problem_.tensor(arg).at(0, layer_).at(0, direction_); }
  tensor_t memory_of(const tensor_t& state) { return state.slice(1, pd_.DIC(), pd_.DHC()); }

  // As [gates, inputs, width].
  tensor_t weights(int arg, const memory_desc_t& md) {
    if (is_plain(md)) return problem_.as_floats(own(arg)).transposed({1, 0, 2});
    tensor_t part = packed(arg, md, {pd_.G(), md.dims[2], pd_.DHC()});
    // The first part's operation settles the layout.
    if (!is_any(md)) {
      part.offset +=
          (layer_ * pd_.D() + direction_) * memory_desc_wrapper(md).size() / (pd_.L() * pd_.D());
    }
    return part;
  }

  void settle(memory_desc_t& md) {
    problem_.settle_packed(md, {0, 1, 3, 4, 2}, 4, pd_.L() * pd_.D());
  }

  // To the gates, from x as [steps, batch, inputs].
  void multiply(const tensor_t& x, int arg, memory_desc_t& md,
                const std::vector<post_op_t>& post_ops) {
    output_t output = gates_.transposed({2, 0, 1, 3});
    output.post_ops = post_ops;
    const bool is_packed = !is_plain(md);
    problem_.add(pengdnn_create_matmul, output, x, weights(arg, md).with_axes(1), is_packed);
    if (is_packed) settle(md);
  }

  void add_layer(const tensor_t& x, const tensor_t& states, bool is_reversed) {
    std::vector<post_op_t> bias;
    if (pd_.with_bias()) {
      bias.push_back({PENGDNN_ADD, 0, 0, own(DNNL_ARG_BIAS).slice(0, 0, pd_.G()).with_axes(1, 2)});
    }
    multiply(x, DNNL_ARG_WEIGHTS_LAYER, input_weights_, bias);

    const tensor_t h =
        pd_.with_src_iter() ? own(DNNL_ARG_SRC_ITER) : problem_.zeros({pd_.MB(), pd_.SIC()});
    // A single step may start from a state of another width, which then enters as an input does.
    const bool fits = pd_.SIC() == pd_.DIC();
    problem_.require(fits || (pd_.T() == 1 && pd_.G() != 3), "the states differ in width");
    if (!fits)
      multiply(problem_.as_floats(h).with_axes(0), DNNL_ARG_WEIGHTS_ITER, state_weights_,
               {{PENGDNN_SUM, 1, 0, {}}});
    problem_.compute(first_.slice(1, 0, pd_.DIC()),
                     fits ? h : problem_.zeros({pd_.MB(), pd_.DIC()}));
    if (pd_.is_lstm()) {
      const tensor_t memory = memory_of(first_);
      problem_.compute(
          memory, pd_.with_src_iter_c() ? own(DNNL_ARG_SRC_ITER_C) : problem_.zeros(memory.dims));
    }

    const tensor_t w = fits ? weights(DNNL_ARG_WEIGHTS_ITER, state_weights_)
                            : problem_.zeros({pd_.G(), pd_.DIC(), pd_.DHC()});
    pengdnn_cell cell = {};
    cell.is_reversed = is_reversed;
    problem_.add(pengdnn_create_recurrence, states, gates_, first_, w, described(cell));
    fits && !is_plain(state_weights_) ? settle(state_weights_) : problem_.pack_first(2);
  }

  several_t<const pengdnn_cell*> described(pengdnn_cell& cell) {
    several_t<const pengdnn_cell*> result = {&cell, {}};
    const auto input = [&](const tensor_t& tensor) {
      result.inputs.push_back(tensor);
      return problem_.in_c(tensor);
    };
    cell.kind = pd_.is_lstm()  ? PENGDNN_CELL_LSTM
                : pd_.is_lbr() ? PENGDNN_CELL_GRU_LINEAR_FIRST
                : pd_.G() == 3 ? PENGDNN_CELL_GRU
                               : PENGDNN_CELL_PLAIN;
    cell.activation = pd_.activation_kind() == alg_kind::eltwise_tanh       ? PENGDNN_TANH
                      : pd_.activation_kind() == alg_kind::eltwise_logistic ? PENGDNN_SIGMOID
                                                                            : PENGDNN_LEAKY_RELU;
    cell.alpha = pd_.desc()->alpha;
    if (pd_.is_lstm_peephole()) cell.peepholes = input(own(DNNL_ARG_WEIGHTS_PEEPHOLE));
    if (pd_.is_lstm_projection()) cell.projection = input(own(DNNL_ARG_WEIGHTS_PROJECTION));
    if (pd_.is_augru()) cell.attention = input(problem_.tensor(DNNL_ARG_AUGRU_ATTENTION).at(2, 0));
    if (pd_.is_lbr() && pd_.with_bias()) cell.bias = input(own(DNNL_ARG_BIAS).at(0, pd_.G()));
    return result;
  }

  problem_t& problem_;
  const rnn_pd_t& pd_;
  memory_desc_t &input_weights_, &state_weights_;
  const dim_t size_;
  const tensor_t gates_, first_;
  dim_t layer_ = 0, direction_ = 0;
};

}  // namespace

void rnn_t::pd_t::describe(problem_t& problem) {
  using namespace format_tag;
  const data_type_t type = weights_layer_md_.data_type;
  problem.require(!is_training(), for_training);
  problem.require(utils::one_of(type, data_type::f32, data_type::bf16, data_type::f16),
                  "unsupported data type");
  problem.require(attr_.has_default_values(), "unsupported attribute");
  problem.require_elements(memory_desc_wrapper(dst_layer_md_).has_zero_dim());
  leave_to_faster(problem, is_narrow(*this));
  if (!problem.is_ours()) return;
  for (memory_desc_t* md :
       {&src_layer_md_, &src_iter_md_, &src_iter_c_md_, &weights_peephole_md_,
        &weights_projection_md_, &bias_md_, &dst_layer_md_, &dst_iter_md_, &dst_iter_c_md_}) {
    problem.default_to(*md, md->ndims == 3 ? abc : abcd);
  }
  for (memory_desc_t* md : {&weights_layer_md_, &weights_iter_md_}) {
    if (type != data_type::f32) problem.default_to(*md, abcde);
    problem.require(is_plain(*md) || (type == data_type::f32 &&
                                      (is_any(*md) || memory_desc_wrapper(md).is_blocking_desc())),
                    not_plain);
  }
  if (problem.is_ours()) layers_t(problem, *this, weights_layer_md_, weights_iter_md_).add_all();
}

}  // namespace pengdnn
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
