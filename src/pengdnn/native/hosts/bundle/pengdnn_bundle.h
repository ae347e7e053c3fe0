/* Runs the bundles that `pengdnn export` writes, from C or C++.
 *
 * Open a bundle once, and give each thread a reply of its own. Any number of threads may run one
 * bundle at once. No function throws. A later release only adds functions and enumerators.
 */
#ifndef PENGDNN_BUNDLE_H
#define PENGDNN_BUNDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  PENGDNN_BUNDLE_OK = 0,
  PENGDNN_BUNDLE_BAD_REQUEST = 1, /* A wrong type or shape, a bad id or a malformed record. */
  PENGDNN_BUNDLE_REFUSED = 2,     /* The bundle is missing, damaged, newer or for another CPU. */
  PENGDNN_BUNDLE_OUT_OF_MEMORY = 3,
  PENGDNN_BUNDLE_FAILED = 4 /* The system refused something, such as making code executable. */
} pengdnn_bundle_status;

typedef enum {
  PENGDNN_BUNDLE_F32 = 1,
  PENGDNN_BUNDLE_I32 = 2,
  PENGDNN_BUNDLE_I64 = 3,
  PENGDNN_BUNDLE_BOOL = 4, /* A byte that is 0 or 1. */
  PENGDNN_BUNDLE_BF16 = 5,
  PENGDNN_BUNDLE_F16 = 6,
  PENGDNN_BUNDLE_I8 = 7,
  PENGDNN_BUNDLE_U8 = 8,
  PENGDNN_BUNDLE_STRING = 9 /* A pengdnn_string. */
} pengdnn_element;

typedef struct {
  const char* bytes; /* Any bytes. No NUL ends them. */
  size_t size;
} pengdnn_string;

typedef struct {
  pengdnn_element type;
  int rank;
  const int64_t* dims;
  const void* data; /* Row-major, and aligned to its elements. */
} pengdnn_array;

typedef struct {
  const char* name;
  pengdnn_element type;
  int rank;
  const int64_t* dims; /* -1 for a size that is free. */
} pengdnn_port;

typedef struct {
  const pengdnn_port *inputs, *outputs;
  int input_count, output_count;
  /* Requests whose other sizes agree may be joined along their first axis, and run as one. */
  int is_batchable;
} pengdnn_signature;

typedef struct pengdnn_bundle pengdnn_bundle;
/* Holds the outputs of a run, and keeps its memory for the next. */
typedef struct pengdnn_reply pengdnn_reply;

/* Why this thread's latest failed call failed. */
const char* pengdnn_bundle_error(void);

/* It checks up to 256 MiB of weights for damage, the smallest first, or all with `checks_all`.
 * The files are mapped, and must not be overwritten until the bundle is closed. */
pengdnn_bundle_status pengdnn_bundle_open(const char* folder, int checks_all,
                                          pengdnn_bundle** bundle);
/* It lasts as long as the bundle. */
const pengdnn_signature* pengdnn_bundle_signature(const pengdnn_bundle* bundle);
/* `inputs` and `*outputs` are in the signature's order. The outputs last until the reply is used
 * again or destroyed. An input may leave out last axes of size 1. */
pengdnn_bundle_status pengdnn_bundle_run(const pengdnn_bundle* bundle, const pengdnn_array* inputs,
                                         pengdnn_reply* reply, const pengdnn_array** outputs);
/* Once no run is in progress. Does nothing to NULL. */
void pengdnn_bundle_close(pengdnn_bundle* bundle);

/* How many threads, the caller included, may work on one run. It is 1 at first, and holds for
 * the whole process. */
void pengdnn_bundle_set_threads(int count);

/* NULL if there is no memory. */
pengdnn_reply* pengdnn_reply_create(void);
void pengdnn_reply_destroy(pengdnn_reply* reply);

#ifdef __cplusplus
}
#endif

#endif
