/* Prints the allocations and locks of creating an operation, and then those of running it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pengdnn.h>
#include <pthread.h>
#include <stdio.h>

void* __libc_malloc(size_t bytes);

static int allocations, locks;
static float x[40][30], y[40][40];
static char scratch[1 << 20];

void* malloc(size_t bytes) {
  ++allocations;
  return __libc_malloc(bytes);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return ((int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

int main(void) {
  const pengdnn_tensor a = {PENGDNN_F32, 2, (int64_t[]){40, 30}, NULL};
  const pengdnn_tensor b = {PENGDNN_F32, 2, (int64_t[]){30, 40}, (int64_t[]){1, 30}};
  const pengdnn_post_op post_ops[] = {{.function = PENGDNN_TANH}, {.function = PENGDNN_SUM}};
  const pengdnn_output output = {{PENGDNN_F32, 2, (int64_t[]){40, 40}, NULL}, post_ops, 2};
  pengdnn_op* op;
  if (pengdnn_create_matmul(&a, &b, 0, &output, 2, &op)) return 1;
  if (pengdnn_scratch_bytes(op) > sizeof scratch) return 1;
  const int before[] = {allocations, locks};
  if (pengdnn_run(op, (const void*[]){x, x}, y, scratch, NULL)) return 1;
  printf("%d %d %d %d\n", before[0], before[1], allocations - before[0], locks - before[1]);
  return 0;
}
