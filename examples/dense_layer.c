/* A dense layer, relu(x @ weights + bias), through the C library.
 *
 *   pengdnn build-lib -o DIR
 *   cc examples/dense_layer.c -IDIR/include -LDIR/lib -lpengdnn -fopenmp -o dense_layer
 *   LD_LIBRARY_PATH=DIR/lib ./dense_layer
 */
#include <pengdnn.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 64, K = 256, N = 128, THREADS = 2 };

static float x[BATCH][K], weights[K][N], bias[N], y[BATCH][N];

static void check(pengdnn_status status) {
  if (status == PENGDNN_OK) return;
  fprintf(stderr, "pengdnn: %s\n", pengdnn_last_error());
  exit(1);
}

/* The library starts no threads. This lends it OpenMP's. */
static void run_on_openmp(void* context, int count, void (*work)(void*, int), void* job) {
  (void)context;
#pragma omp parallel for num_threads(count)
  for (int i = 0; i < count; ++i) work(job, i);
}

int main(void) {
  for (int i = 0; i < BATCH * K; ++i) x[i / K][i % K] = i % 7 - 3;
  for (int i = 0; i < K * N; ++i) weights[i / N][i % N] = i % 5 - 2;
  for (int j = 0; j < N; ++j) bias[j] = j;

  const pengdnn_tensor a = {PENGDNN_F32, 2, (int64_t[]){BATCH, K}, NULL};
  const pengdnn_tensor b = {PENGDNN_F32, 2, (int64_t[]){K, N}, NULL};
  const pengdnn_post_op post_ops[] = {
      {.function = PENGDNN_ADD, .operand = {PENGDNN_F32, 1, (int64_t[]){N}, NULL}},
      {.function = PENGDNN_RELU}};
  const pengdnn_output output = {{PENGDNN_F32, 2, (int64_t[]){BATCH, N}, NULL}, post_ops, 2};
  pengdnn_op* layer;
  check(pengdnn_create_matmul(&a, &b, /* packed */ 1, &output, THREADS, &layer));

  pengdnn_packing packing;
  check(pengdnn_get_packing(layer, &packing));
  void* packed = aligned_alloc(64, (packing.bytes + 63) / 64 * 64);
  check(pengdnn_pack(layer, weights, packed));

  void* scratch = malloc(pengdnn_scratch_bytes(layer));
  const void* inputs[] = {x, packed, bias};
  const pengdnn_threads threads = {run_on_openmp, NULL};
  check(pengdnn_run(layer, inputs, y, scratch, &threads));
  printf("%s: %g %g %g\n", pengdnn_target(), y[0][0], y[1][1], y[BATCH - 1][N - 1]);

  pengdnn_destroy(layer);
  free(scratch);
  free(packed);
  return 0;
}
