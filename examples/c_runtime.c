/* A small runtime in C. It runs a two-layer network as a chip would under a policy file, and prints
 * what each layer uses and how far the result is from float32's.
 *
 * Usage: c_runtime POLICY.json HARDWARE */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "mixprec/c_analysis.h"

enum { kBatch = 32, kWidth = 64, kLayers = 2 };

static const char* const kNames[kLayers] = {"model.mlp", "lm_head"};
static float weights[kLayers][kWidth * kWidth];

static void Check(mixprec_status status) {
  if (status == MIXPREC_OK) return;
  (void)fprintf(stderr, "%s\n", mixprec_last_error());
  _Exit(1);
}

static void Report(mixprec_diagnostic kind, const char* message, void* stream) {
  if (kind == MIXPREC_DIAGNOSTIC_WARNING) (void)fprintf(stream, "warning: %s\n", message);
}

static void Fill(float* values, int count, float phase) {
  for (int i = 0; i < count; ++i) values[i] = sinf(phase * (float)(i * i % 1009)) / 4;
}

/* Prints what a real backend would pass to its kernels, and gives the dtype of the layer's result.
 */
static mixprec_dtype Explain(const char* name, const mixprec_policy* layer,
                             const mixprec_hardware* chip) {
  const mixprec_shape shape = {kBatch, kWidth, kWidth};
  mixprec_device device = 0;
  mixprec_operand weight;
  const char* element = NULL;
  Check(mixprec_hardware_device(chip, &device));
  Check(mixprec_hardware_policy_recipe(chip, layer, device, MIXPREC_ROLE_WEIGHT, shape, &weight));
  if (weight.dtype != MIXPREC_DTYPE_NONE && weight.dtype != MIXPREC_DTYPE_FLOAT32) {
    Check(mixprec_dtype_name(weight.element, &element));
    printf("%-10s %s%s%s\n", name, element, *weight.reason ? ", since " : "", weight.reason);
    return weight.dtype;
  }
  mixprec_precision algorithm = 0;
  mixprec_translation cublas;
  Check(mixprec_policy_fp32_precision(layer, MIXPREC_BACKEND_CUDA, MIXPREC_OP_MATMUL, &algorithm));
  Check(mixprec_to_cublas(algorithm, 12090, 0, 1, &cublas));
  printf("%-10s float32, which for cuBLAS is compute type %d\n", name, (int)cublas.setting);
  return MIXPREC_DTYPE_FLOAT32;
}

/* Replaces `x` by the network's result. Without a policy, it is plain float32. */
static void Forward(const mixprec_policy* policy, const mixprec_hardware* chip, float* x) {
  float y[kBatch * kWidth];
  for (int n = 0; n < kLayers; ++n) {
    const mixprec_matrix input = {x, kBatch, kWidth, 0};
    const mixprec_matrix weight = {weights[n], kWidth, kWidth, 1};
    if (policy == NULL) {
      Check(mixprec_matmul(input, weight, "ieee", NULL, 1, y));
    } else {
      mixprec_policy* layer = NULL;
      Check(mixprec_policy_for_module(policy, kNames[n], &layer));
      const mixprec_dtype dtype = Explain(kNames[n], layer, chip);
      Check(mixprec_linear_product(input, weight, MIXPREC_PRODUCT_FORWARD, layer, chip, 1, y));
      if (dtype != MIXPREC_DTYPE_FLOAT32)
        Check(mixprec_round(y, sizeof y / sizeof *y, dtype, MIXPREC_ROUND_NEAREST_EVEN, 0, y));
      mixprec_policy_destroy(layer);
    }
    for (int i = 0; i < kBatch * kWidth; ++i) x[i] = n + 1 < kLayers ? fmaxf(y[i], 0) : y[i];
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    (void)fprintf(stderr, "usage: c_runtime POLICY.json HARDWARE\n");
    return 2;
  }
  mixprec_policy* file = NULL;
  mixprec_policy* policy = NULL;
  mixprec_hardware* chip = NULL;
  Check(mixprec_policy_create(&file));
  Check(mixprec_policy_check_file(file, argv[1], Report, stderr));
  Check(mixprec_hardware_bind(argv[2], &chip));
  Check(mixprec_policy_for_hardware(file, chip, &policy));

  float exact[kBatch * kWidth];
  float got[kBatch * kWidth];
  for (int n = 0; n < kLayers; ++n) Fill(weights[n], kWidth * kWidth, 2 + (float)n);
  Fill(exact, kBatch * kWidth, 1);
  Fill(got, kBatch * kWidth, 1);
  Forward(NULL, NULL, exact);
  Forward(policy, chip, got);
  float off = 0;
  float size = 0;
  for (int i = 0; i < kBatch * kWidth; ++i) {
    off = hypotf(off, got[i] - exact[i]);
    size = hypotf(size, exact[i]);
  }
  printf("relative error %.0e\n", (double)(off / size));

  mixprec_hardware_destroy(chip);
  mixprec_policy_destroy(policy);
  mixprec_policy_destroy(file);
  return 0;
}
