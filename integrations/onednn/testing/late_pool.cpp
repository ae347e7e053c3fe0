// Chained primitives on a threadpool that returns before it has done the work.
#include <chrono>
#include <future>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

thread_local bool is_worker = false;

class LatePool : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return 3; }
  bool get_in_parallel() const override { return is_worker; }
  uint64_t get_flags() const override { return ASYNCHRONOUS; }
  void parallel_for(int count, const std::function<void(int, int)>& work) override {
    last_ = std::async(std::launch::async, [count, work, before = last_] {
      if (before.valid()) before.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      is_worker = true;
      for (int i = 0; i < count; ++i) work(i, count);
    });
  }
  // Only later versions declare it.
  void wait() {
    if (last_.valid()) last_.wait();
  }

 private:
  std::shared_future<void> last_;
};

}  // namespace

int main() {
  using dnnl::memory;
  constexpr long kRows = 600, kColumns = 500;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  LatePool pool;
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(engine, &pool);
  const memory::desc layout({kRows, kColumns}, memory::data_type::f32, memory::format_tag::ab);
  std::vector<float> numbers(kRows * kColumns, 1);
  const memory x(layout, engine, numbers.data());

  const dnnl::eltwise_forward::primitive_desc description(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::eltwise_linear, layout, layout,
      2.0f, 1.0f);
  const dnnl::eltwise_forward primitive(description);
  for (int i = 0; i < 3; ++i) primitive.execute(stream, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, x}});
  stream.wait();
  const bool is_ours = std::string(description.impl_info_str()).rfind("pengdnn:", 0) == 0;
  return !is_ours || numbers != std::vector<float>(kRows * kColumns, 15);
}
