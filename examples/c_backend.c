/* The main job through the C ABI. Usage: c_backend POLICY.json */
#include <stdio.h>

#include "mixprec/c_api.h"

static int Failed(mixprec_status status) {
  if (status != MIXPREC_OK) (void)fprintf(stderr, "%s\n", mixprec_last_error());
  return status != MIXPREC_OK;
}

int main(int argc, char** argv) {
  const mixprec_input inputs[2] = {{MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_CUDA},
                                   {MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_CUDA}};
  mixprec_call call = {MIXPREC_DEVICE_CUDA, 0, NULL, inputs, 2};
  mixprec_precision precision = MIXPREC_PRECISION_NONE;
  mixprec_scope region = 0;
  mixprec_dtype dtypes[2];
  mixprec_casts casts;
  const char* algorithm = NULL;
  const char* dtype = NULL;

  if (argc != 2) {
    (void)fputs("usage: c_backend POLICY.json\n", stderr);
    return 2;
  }
  if (Failed(mixprec_apply_environment()) || Failed(mixprec_apply_file(argv[1])) ||
      Failed(mixprec_fp32_precision(MIXPREC_BACKEND_CUDA, MIXPREC_OP_MATMUL, &precision)) ||
      Failed(mixprec_precision_name(precision, &algorithm))) {
    return 1;
  }
  if (Failed(mixprec_get_op_handle("mm", &call.op)) ||
      Failed(mixprec_enter_autocast(MIXPREC_DEVICE_CUDA, MIXPREC_DTYPE_NONE, 1, &region)) ||
      Failed(mixprec_autocast(&call, dtypes, &casts)) || Failed(mixprec_leave(region)) ||
      Failed(mixprec_dtype_name(dtypes[0], &dtype))) {
    return 1;
  }
  printf("cuda.matmul: %s; mm under autocast: %s\n", algorithm, dtype);
  return 0;
}
