/* Runs a bundle from C, on rows whose numbers are all 1 and whose strings are all WORD.
 *
 *   pengdnn build-lib --bundles -o DIR
 *   cc examples/score.c -IDIR/include -LDIR/lib -lpengdnn_bundle -o score
 *   LD_LIBRARY_PATH=DIR/lib ./score BUNDLE ROWS WORD
 */
#include <pengdnn_bundle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(pengdnn_bundle_status status) {
  if (status == PENGDNN_BUNDLE_OK) return;
  fprintf(stderr, "pengdnn: %s\n", pengdnn_bundle_error());
  exit(status);
}

static int64_t count_of(const pengdnn_array* array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; ++axis) count *= array->dims[axis];
  return count;
}

static pengdnn_array made_up(const pengdnn_port* port, int64_t rows, const char* word) {
  int64_t* dims = calloc(port->rank + 1, sizeof *dims);
  for (int axis = 0; axis < port->rank; ++axis) {
    dims[axis] = port->dims[axis] < 0 ? rows : port->dims[axis];
  }
  pengdnn_array array = {port->type, port->rank, dims, NULL};
  void* data = calloc(count_of(&array), sizeof(pengdnn_string));
  for (int64_t i = 0; i < count_of(&array); ++i) {
    if (port->type == PENGDNN_BUNDLE_F32) ((float*)data)[i] = 1;
    if (port->type == PENGDNN_BUNDLE_I32) ((int32_t*)data)[i] = 1;
    if (port->type == PENGDNN_BUNDLE_I64) ((int64_t*)data)[i] = 1;
    if (port->type == PENGDNN_BUNDLE_STRING) {
      ((pengdnn_string*)data)[i] = (pengdnn_string){word, strlen(word)};
    }
  }
  array.data = data;
  return array;
}

static void print(const char* name, const pengdnn_array* array) {
  printf("%s:", name);
  for (int64_t i = 0; i < count_of(array); ++i) {
    if (array->type == PENGDNN_BUNDLE_F32) printf(" %.8g", ((const float*)array->data)[i]);
    if (array->type == PENGDNN_BUNDLE_STRING) {
      const pengdnn_string text = ((const pengdnn_string*)array->data)[i];
      printf(" %.*s", (int)text.size, text.bytes);
    }
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc != 4) return fprintf(stderr, "usage: score BUNDLE ROWS WORD\n"), 1;
  pengdnn_bundle* bundle;
  check(pengdnn_bundle_open(argv[1], 0, &bundle));
  const pengdnn_signature* signature = pengdnn_bundle_signature(bundle);
  pengdnn_array inputs[signature->input_count];
  for (int i = 0; i < signature->input_count; ++i) {
    inputs[i] = made_up(&signature->inputs[i], atoll(argv[2]), argv[3]);
  }

  pengdnn_reply* reply = pengdnn_reply_create(); /* One for each thread. */
  const pengdnn_array* outputs;
  check(pengdnn_bundle_run(bundle, inputs, reply, &outputs));
  for (int i = 0; i < signature->output_count; ++i) print(signature->outputs[i].name, &outputs[i]);

  for (int i = 0; i < signature->input_count; ++i) {
    free((void*)inputs[i].dims);
    free((void*)inputs[i].data);
  }
  pengdnn_reply_destroy(reply);
  pengdnn_bundle_close(bundle);
  return 0;
}
