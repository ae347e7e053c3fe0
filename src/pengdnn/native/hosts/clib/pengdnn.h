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
#define PENGDNN_API_VERSION 1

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

/* Each is a function of the result so far, x, in f32. A NaN stays a NaN. */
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

  /* These take an operand, which is their right-hand side. */
  PENGDNN_ADD = 64,
  PENGDNN_SUB = 65,
  PENGDNN_MUL = 66,
  PENGDNN_DIV = 67,
  PENGDNN_MAX = 68,
  PENGDNN_MIN = 69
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
 * [batch, O, space...], with one to three spatial axes. Channels must have a stride of 1 in x.
 * The types are as for a matmul. Runs take the weights as pengdnn_pack has written them. */
pengdnn_status pengdnn_create_convolution(const pengdnn_tensor* x, const pengdnn_tensor* weights,
                                          const pengdnn_window* window,
                                          const pengdnn_output* output, int threads,
                                          pengdnn_op** op);

/* The post-ops alone. With none, it converts between types and layouts. */
pengdnn_status pengdnn_create_elementwise(const pengdnn_tensor* x, const pengdnn_output* output,
                                          int threads, pengdnn_op** op);

pengdnn_status pengdnn_create_softmax(const pengdnn_tensor* x, int axis,
                                      const pengdnn_output* output, int threads, pengdnn_op** op);

/* (x - mean) / sqrt(variance + epsilon) along the last axis. A scale and a shift are post-ops. */
pengdnn_status pengdnn_create_layer_norm(const pengdnn_tensor* x, float epsilon,
                                         const pengdnn_output* output, int threads,
                                         pengdnn_op** op);

/* It takes no post-ops. */
pengdnn_status pengdnn_create_concat(const pengdnn_tensor* parts, int count, int axis,
                                     const pengdnn_output* output, int threads, pengdnn_op** op);

size_t pengdnn_scratch_bytes(const pengdnn_op* op);

/* The packing depends on the weights' sizes, the types and the target, and never on the batch. */
pengdnn_status pengdnn_get_packing(const pengdnn_op* op, pengdnn_packing* packing);
pengdnn_status pengdnn_pack(const pengdnn_op* op, const void* weights, void* packed);

/* `inputs` has the tensors in the order of creation's arguments, and then the post-ops' operands.
 * `out` overlaps none of them, but it may be the x of an elementwise operation, a softmax or a
 * layer norm whose type and strides are the output's. `scratch` needs no alignment. `threads` may
 * be NULL. A run allocates nothing and takes no lock. */
pengdnn_status pengdnn_run(const pengdnn_op* op, const void* const* inputs, void* out,
                           void* scratch, const pengdnn_threads* threads);

/* Does nothing to NULL. */
void pengdnn_destroy(pengdnn_op* op);

#ifdef __cplusplus
}
#endif

#endif
