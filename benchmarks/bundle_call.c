/* Prints the nanoseconds of a run of a bundle that takes one row of four floats. */
#include <pengdnn_bundle.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char** argv) {
  enum { CALLS = 2000000 };
  pengdnn_bundle* bundle;
  if (pengdnn_bundle_open(argv[argc - 1], 0, &bundle)) return 1;
  pengdnn_reply* reply = pengdnn_reply_create();
  const pengdnn_array x = {PENGDNN_BUNDLE_F32, 2, (int64_t[]){1, 4}, (float[]){1, 2, 3, 4}};
  const pengdnn_array* outputs;
  const clock_t start = clock();
  for (int i = 0; i < CALLS; ++i) {
    if (pengdnn_bundle_run(bundle, &x, reply, &outputs)) return 1;
  }
  printf("%.0f\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / CALLS);
  return 0;
}
