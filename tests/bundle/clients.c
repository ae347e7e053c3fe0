/* Threads that share a bundle of `bundles.ranker`, and send it good requests between bad ones. */
#include <pengdnn_bundle.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "%d: %s\n", __LINE__, pengdnn_bundle_error()), exit(1)

enum { CITY, IDS, USER, X, ROWS = 700 };

static pengdnn_bundle* bundle;
static pengdnn_string words[ROWS];
static int64_t ids[ROWS], bad_ids[ROWS];
static float x[ROWS][3], expected[ROWS];

static const pengdnn_array* run(pengdnn_reply* reply, int64_t rows, int input,
                                pengdnn_array other) {
  const int64_t dims[] = {rows, 3};
  pengdnn_array inputs[] = {{PENGDNN_BUNDLE_STRING, 1, dims, words},
                            {PENGDNN_BUNDLE_I64, 1, dims, ids},
                            {PENGDNN_BUNDLE_STRING, 1, dims, words},
                            {PENGDNN_BUNDLE_F32, 2, dims, x}};
  if (input >= 0) inputs[input] = other;
  const pengdnn_array* outputs;
  const pengdnn_bundle_status status = pengdnn_bundle_run(bundle, inputs, reply, &outputs);
  REQUIRE(status == (input < 0 ? PENGDNN_BUNDLE_OK : PENGDNN_BUNDLE_BAD_REQUEST));
  return outputs;
}

static void* client(void* unused) {
  pengdnn_reply* reply = pengdnn_reply_create();
  const int64_t one[] = {1}, negative[] = {-1}, huge[] = {INT64_MAX};
  const pengdnn_string no_bytes = {NULL, 4};
  const struct {
    int input;
    pengdnn_array array;
  } faults[] = {{IDS, {PENGDNN_BUNDLE_I64, 1, one, bad_ids}},
                {IDS, {PENGDNN_BUNDLE_I32, 1, one, ids}},
                {IDS, {PENGDNN_BUNDLE_I64, 1, one, NULL}},
                {IDS, {PENGDNN_BUNDLE_I64, 1, NULL, ids}},
                {IDS, {PENGDNN_BUNDLE_I64, -1, one, ids}},
                {X, {PENGDNN_BUNDLE_F32, 1, one, x}},
                {CITY, {PENGDNN_BUNDLE_STRING, 1, negative, words}},
                {CITY, {PENGDNN_BUNDLE_STRING, 1, huge, words}},
                {USER, {PENGDNN_BUNDLE_STRING, 1, one, &no_bytes}}};
  for (int turn = 0; turn < 300; ++turn) {
    const int64_t rows = turn * 37 % ROWS, input = faults[turn % 9].input;
    const pengdnn_array* outputs = run(reply, rows, -1, faults->array);
    REQUIRE(outputs->dims[0] == rows && (!rows || !memcmp(outputs->data, expected, rows * 4)));
    REQUIRE(!run(reply, 1, input, faults[turn % 9].array));
    REQUIRE(strstr(pengdnn_bundle_error(), pengdnn_bundle_signature(bundle)->inputs[input].name));
  }
  pengdnn_reply_destroy(reply);
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(pengdnn_bundle_open(argv[0], 0, &bundle) == PENGDNN_BUNDLE_REFUSED && !bundle);
  REQUIRE(pengdnn_bundle_open(argv[argc - 1], 1, &bundle) == PENGDNN_BUNDLE_OK);
  for (int i = 0; i < ROWS; ++i) {
    words[i] = (pengdnn_string){"lima and others", i % 9};
    ids[i] = i % 40, bad_ids[i] = 40, x[i][i % 3] = i / 100.0;
  }
  pengdnn_reply* reply = pengdnn_reply_create();
  memcpy(expected, run(reply, ROWS, -1, (pengdnn_array){0})->data, sizeof expected);
  pengdnn_reply_destroy(reply);
  pengdnn_bundle_set_threads(3);
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, client, NULL);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  pengdnn_bundle_close(bundle);
  return 0;
}
