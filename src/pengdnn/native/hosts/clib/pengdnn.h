/* pengdnn's operators for C and C++ programs.
 *
 * Describe the tensors, create an operation, give it scratch, run it, destroy it. Creating
 * compiles nothing and takes microseconds. An operation never changes, so any number of threads
 * may run it at once, each with its own scratch. No function throws, and none starts a thread.
 */
#ifndef PENGDNN_H
#define PENGDNN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A later version only adds functions and enumerators. No structure here will change. */
#define PENGDNN_API_VERSION 2

typedef enum {
  PENGDNN_OK = 0,
  PENGDNN_INVALID = 1,     /* The arguments make no sense, or do not fit together. */
  PENGDNN_UNSUPPORTED = 2, /* They do, but the library has no kernel for them on this CPU. */
  PENGDNN_OUT_OF_MEMORY = 3,
  PENGDNN_FAILED = 4 /* The system refused something, such as making code executable. */
} pengdnn_status;

typedef enum {
  PENGDNN_F32 = 1,
  PENGDNN_BF16 = 2,
  PENGDNN_F16 = 3,
  PENGDNN_S32 = 4,
  PENGDNN_S8 = 5,
  PENGDNN_U8 = 6
} pengdnn_type;

/* Nothing that a description points to is needed once the operation exists. */
typedef struct {
  pengdnn_type type;
  int rank; /* At most 12. */
  const int64_t* dims;
  const int64_t* strides; /* In elements, and not negative. NULL means row-major. */
} pengdnn_tensor;

/* Each is a function of the result so far, x, in f32. Arithmetic keeps a NaN. */
typedef enum {
  PENGDNN_RELU = 1,
  PENGDNN_LEAKY_RELU = 2, /* x < 0 ? alpha * x : x */
  PENGDNN_ELU = 3,        /* x < 0 ? alpha * (exp(x) - 1) : x */
  PENGDNN_SIGMOID = 4,
  PENGDNN_TANH = 5,
  PENGDNN_GELU = 6,
  PENGDNN_GELU_TANH = 7,
  PENGDNN_SWISH = 8,         /* x * sigmoid(alpha * x) */
  PENGDNN_SOFTPLUS = 9,      /* log(1 + exp(alpha * x)) / alpha */
  PENGDNN_MISH = 10,         /* x * tanh(log(1 + exp(x))) */
  PENGDNN_HARD_SIGMOID = 11, /* alpha * x + beta, kept between 0 and 1 */
  PENGDNN_HARD_SWISH = 12,   /* x times that */
  PENGDNN_EXP = 13,
  PENGDNN_LOG = 14,
  PENGDNN_SQRT = 15,
  PENGDNN_SQUARE = 16,
  PENGDNN_ABS = 17,
  PENGDNN_ROUND = 18,  /* Halves go to the even side. */
  PENGDNN_LINEAR = 19, /* alpha * x + beta */
  PENGDNN_CLIP = 20,   /* x, kept between alpha and beta */
  PENGDNN_SUM = 21,    /* x + alpha * what the output held before the run */
  PENGDNN_POW = 22,    /* alpha * pow(x, beta) */

  /* These take an operand, y, which is their right-hand side. */
  PENGDNN_ADD = 64,
  PENGDNN_SUB = 65,
  PENGDNN_MUL = 66,
  PENGDNN_DIV = 67,
  PENGDNN_MAX = 68,
  PENGDNN_MIN = 69,
  PENGDNN_PRELU = 70,      /* x < 0 ? y * x : x */
  PENGDNN_ADD_SCALED = 71, /* x + alpha * y, where y may be the output under another type */
  PENGDNN_EQUAL = 72,      /* Comparisons give 1 or 0. */
  PENGDNN_NOT_EQUAL = 73,
  PENGDNN_LESS = 74,
  PENGDNN_LESS_EQUAL = 75,
  PENGDNN_GREATER = 76,
  PENGDNN_GREATER_EQUAL = 77,
  PENGDNN_IF = 78,    /* y != 0 ? x : -0, so that an ADD can join it with an UNLESS */
  PENGDNN_UNLESS = 79 /* y == 0 ? x : -0 */
} pengdnn_function;

typedef struct {
  pengdnn_function function;
  float alpha, beta;
  pengdnn_tensor operand; /* Of any type. It broadcasts to the output, by NumPy's rules. */
} pengdnn_post_op;

/* After the post-ops, the result is rounded to the tensor's type. Integers saturate. */
typedef struct {
  pengdnn_tensor tensor;
  const pengdnn_post_op* post_ops;
  int post_op_count;
} pengdnn_output;

/* Each array has an entry for each spatial axis. The output's sizes imply the padding after. */
typedef struct {
  int64_t groups;
  const int64_t* strides;
  const int64_t* dilations; /* 1 leaves no gaps. */
  const int64_t* padding_before;
} pengdnn_window;

typedef enum {
  PENGDNN_REDUCE_SUM = 1,
  PENGDNN_REDUCE_MEAN = 2,
  PENGDNN_REDUCE_PRODUCT = 3,
  PENGDNN_REDUCE_MAX = 4,
  PENGDNN_REDUCE_MIN = 5
} pengdnn_reducer;

typedef enum {
  PENGDNN_POOL_MAX = 1,
  PENGDNN_POOL_AVERAGE = 2,
  PENGDNN_POOL_AVERAGE_WITH_PADDING = 3 /* Padding counts, as zeros. */
} pengdnn_pooling;

/* Below, h is the last step's result, and a gate is its entry of `gates` plus h times its weights.
 * s is the sigmoid. */
typedef enum {
  /* One gate, g. h = activation(g) */
  PENGDNN_CELL_PLAIN = 1,
  /* Gates i, f, g and o. c = s(f) * c + s(i) * tanh(g), and h = s(o) * tanh(c). The state is h and
   * then c. */
  PENGDNN_CELL_LSTM = 2,
  /* Gates u, r and g, where g's weights multiply s(r) * h. h = s(u) * h + (1 - s(u)) * tanh(g) */
  PENGDNN_CELL_GRU = 3,
  /* The same, but s(r) multiplies the product of h and g's weights, plus `bias`. */
  PENGDNN_CELL_GRU_LINEAR_FIRST = 4
} pengdnn_cell_kind;

/* A tensor that the cell does not have is NULL. */
typedef struct {
  pengdnn_cell_kind kind;
  pengdnn_function activation; /* Of a plain cell: LEAKY_RELU, with `alpha`, TANH or SIGMOID. */
  float alpha;
  int is_reversed;                  /* It starts at the last step. */
  const pengdnn_tensor* peepholes;  /* LSTM: [3, width], by which i, f and o see c. */
  const pengdnn_tensor* projection; /* LSTM: [width, the size of h], which h is multiplied by. */
  const pengdnn_tensor* attention;  /* GRU: [steps, batch]. s(u) is multiplied by 1 minus it. */
  const pengdnn_tensor* bias;       /* GRU_LINEAR_FIRST: [width] */
} pengdnn_cell;

/* Packed weights are [matrix][ceil(N / P)][tap][ceil(K / G)][P][G], padded with zeros. */
typedef struct {
  size_t bytes;
  int64_t panel_columns; /* P */
  int64_t depth_group;   /* G */
} pengdnn_packing;

/* The caller's threads. `run` must call work(job, i) once for each i below `count`, on any
 * threads and in any order, and return when all those calls have. */
typedef struct {
  void (*run)(void* context, int count, void (*work)(void* job, int i), void* job);
  void* context;
} pengdnn_threads;

typedef struct pengdnn_op pengdnn_op;

/* The library's PENGDNN_API_VERSION, which must be at least the header's. */
int pengdnn_api_version(void);
/* The target whose kernels this CPU runs, such as "sve256". NULL if the library has none. */
const char* pengdnn_target(void);
/* Why this thread's latest failed call failed. */
const char* pengdnn_last_error(void);

/* In each pengdnn_create_*, `threads` is the most that one run may use. */

/* [..., M, K] times [..., K, N], where the leading axes broadcast. A bias and scales are post-ops.
 * The types are both f32, bf16 or f16, or u8 or s8 times s8. If `packed` is not 0, runs take b as
 * pengdnn_pack has written it, which is faster. */
pengdnn_status pengdnn_create_matmul(const pengdnn_tensor* a, const pengdnn_tensor* b, int packed,
                                     const pengdnn_output* output, int threads, pengdnn_op** op);

/* x is [batch, C, space...], the weights [O, C / groups, taps...] and the output
 * [batch, O, space...], with one to three spatial axes. It is fastest with the channels innermost.
 * The types are as for a matmul. Runs take the weights as pengdnn_pack has written them. */
pengdnn_status pengdnn_create_convolution(const pengdnn_tensor* x, const pengdnn_tensor* weights,
                                          const pengdnn_window* window,
                                          const pengdnn_output* output, int threads,
                                          pengdnn_op** op);

/* The transpose of a convolution with this window, whose padding is here cropped from the output.
 * The shapes and the packing are as above. x and the weights are f32. */
pengdnn_status pengdnn_create_deconvolution(const pengdnn_tensor* x, const pengdnn_tensor* weights,
                                            const pengdnn_window* window,
                                            const pengdnn_output* output, int threads,
                                            pengdnn_op** op);

/* x and the output are as for a convolution. The window's groups are not read. */
pengdnn_status pengdnn_create_pool(const pengdnn_tensor* x, pengdnn_pooling kind,
                                   const int64_t* taps, const pengdnn_window* window,
                                   const pengdnn_output* output, int threads, pengdnn_op** op);

/* To the output's spatial sizes, with pixels as squares about their centres. If `is_linear` is 0,
 * each output is the nearest input. */
pengdnn_status pengdnn_create_resampling(const pengdnn_tensor* x, int is_linear,
                                         const pengdnn_output* output, int threads,
                                         pengdnn_op** op);

/* A recurrent layer. `gates` is [steps, batch, gates, width], and has the input's share and the
 * bias. `first` is [batch, state], and the output has the state after each step, as
 * [steps, batch, state]. The weights are f32 [gates, the size of h, width], and runs take them as
 * pengdnn_pack has written them. The cell's tensors follow them among the inputs. */
pengdnn_status pengdnn_create_recurrence(const pengdnn_tensor* gates, const pengdnn_tensor* first,
                                         const pengdnn_tensor* weights, const pengdnn_cell* cell,
                                         const pengdnn_output* output, int threads,
                                         pengdnn_op** op);

/* The post-ops alone. With none, it converts between types and layouts. */
pengdnn_status pengdnn_create_elementwise(const pengdnn_tensor* x, const pengdnn_output* output,
                                          int threads, pengdnn_op** op);

pengdnn_status pengdnn_create_softmax(const pengdnn_tensor* x, int axis,
                                      const pengdnn_output* output, int threads, pengdnn_op** op);

pengdnn_status pengdnn_create_log_softmax(const pengdnn_tensor* x, int axis,
                                          const pengdnn_output* output, int threads,
                                          pengdnn_op** op);

/* Along the axes where the output has a size of 1. */
pengdnn_status pengdnn_create_reduction(const pengdnn_tensor* x, pengdnn_reducer reducer,
                                        const pengdnn_output* output, int threads, pengdnn_op** op);

/* (x - mean) / sqrt(variance + epsilon) along the last axis. A scale and a shift are post-ops. */
pengdnn_status pengdnn_create_layer_norm(const pengdnn_tensor* x, float epsilon,
                                         const pengdnn_output* output, int threads,
                                         pengdnn_op** op);

/* x / sqrt(mean of squares + epsilon) along the last axis. */
pengdnn_status pengdnn_create_rms_norm(const pengdnn_tensor* x, float epsilon,
                                       const pengdnn_output* output, int threads, pengdnn_op** op);

/* As a layer norm, but by a given mean and variance, which are vectors along the axis. */
pengdnn_status pengdnn_create_batch_norm(const pengdnn_tensor* x, const pengdnn_tensor* mean,
                                         const pengdnn_tensor* variance, int axis, float epsilon,
                                         const pengdnn_output* output, int threads,
                                         pengdnn_op** op);

/* Local response normalization: x / pow(bias + alpha * s, beta), where s is the sum of the squares
 * up to `radius` places off along the axis. */
pengdnn_status pengdnn_create_lrn(const pengdnn_tensor* x, int axis, int64_t radius, float alpha,
                                  float beta, float bias, const pengdnn_output* output, int threads,
                                  pengdnn_op** op);

/* Cuts the axis into equal groups, and gives each one's first entry, then each one's second, and so
 * on. */
pengdnn_status pengdnn_create_shuffle(const pengdnn_tensor* x, int axis, int64_t groups,
                                      const pengdnn_output* output, int threads, pengdnn_op** op);

/* It takes no post-ops. */
pengdnn_status pengdnn_create_concat(const pengdnn_tensor* parts, int count, int axis,
                                     const pengdnn_output* output, int threads, pengdnn_op** op);

size_t pengdnn_scratch_bytes(const pengdnn_op* op);

/* The packing depends on the weights' sizes, the types and the target, and never on the batch. */
pengdnn_status pengdnn_get_packing(const pengdnn_op* op, pengdnn_packing* packing);
pengdnn_status pengdnn_pack(const pengdnn_op* op, const void* weights, void* packed);
/* An operation that does what pengdnn_pack does for `of`, for weights that change between runs. */
pengdnn_status pengdnn_create_packer(const pengdnn_op* of, int threads, pengdnn_op** op);

/* `inputs` has the tensors in the order of creation's arguments, and then the post-ops' operands.
 * `out` overlaps none of them, but it may be the x of an elementwise operation, a softmax or a
 * norm whose type and strides are the output's. `scratch` needs no alignment. `threads` may
 * be NULL. A run allocates nothing and takes no lock. */
pengdnn_status pengdnn_run(const pengdnn_op* op, const void* const* inputs, void* out,
                           void* scratch, const pengdnn_threads* threads);

/* Does nothing to NULL. */
void pengdnn_destroy(pengdnn_op* op);

#ifdef __cplusplus
}
#endif

#endif
