/* Prints the allocations and locks of creating operations, then those of running them, and then how
 * many parallel loops the runs asked for. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pengdnn.h>
#include <pthread.h>
#include <stdio.h>

void* __libc_malloc(size_t bytes);

static int allocations, locks, loops;
static float x[1 << 17], y[1 << 17];
static char scratch[1 << 23];

void* malloc(size_t bytes) {
  ++allocations;
  return __libc_malloc(bytes);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return ((int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

static void in_turn(void* context, int count, void (*work)(void*, int), void* job) {
  ++*(int*)context;
  for (int i = 0; i < count; ++i) work(job, i);
}

int main(void) {
  const pengdnn_post_op post_ops[] = {{.function = PENGDNN_TANH}, {.function = PENGDNN_SUM}};
  pengdnn_op* ops[3];

  const pengdnn_tensor a = {PENGDNN_F32, 2, (int64_t[]){300, 200}, NULL};
  const pengdnn_tensor b = {PENGDNN_F32, 2, (int64_t[]){200, 300}, (int64_t[]){1, 200}};
  const pengdnn_output product = {{PENGDNN_F32, 2, (int64_t[]){300, 300}, NULL}, post_ops, 2};
  if (pengdnn_create_matmul(&a, &b, 0, &product, 2, &ops[0])) return 1;

  /* Few channels and many take different programs. */
  const pengdnn_window window = {1, (int64_t[]){1}, (int64_t[]){1}, (int64_t[]){1}};
  const pengdnn_output result = {{PENGDNN_F32, 3, (int64_t[]){1, 64, 2000}, NULL}, post_ops, 2};
  for (int i = 1, c = 8; i < 3; ++i, c *= 4) {
    const pengdnn_tensor image = {PENGDNN_F32, 3, (int64_t[]){1, c, 2000}, (int64_t[]){0, 1, c}};
    const pengdnn_tensor weights = {PENGDNN_F32, 3, (int64_t[]){64, c, 3}, NULL};
    if (pengdnn_create_convolution(&image, &weights, &window, &result, 2, &ops[i])) return 1;
  }

  const int before[] = {allocations, locks};
  const pengdnn_threads threads = {in_turn, &loops};
  for (int i = 0; i < 3; ++i) {
    if (pengdnn_scratch_bytes(ops[i]) > sizeof scratch) return 1;
    if (pengdnn_run(ops[i], (const void*[]){x, x}, y, scratch, NULL)) return 1;
    if (pengdnn_run(ops[i], (const void*[]){x, x}, y, scratch, &threads)) return 1;
  }
  printf("%d %d %d %d %d\n", before[0], before[1], allocations - before[0], locks - before[1],
         loops);
  return 0;
}
