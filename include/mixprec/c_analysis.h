/* The C ABI of the numerics, the planner, the search and the reports, in libmixprec_analysis. The
 * conventions of c_api.h hold. Where `hardware` may be null, that stands for no particular chip. */
#ifndef MIXPREC_C_ANALYSIS_H_
#define MIXPREC_C_ANALYSIS_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#include "mixprec/c_plan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rounding. A code is a uint8_t, or a uint16_t for a dtype of more than 8 bits. */

typedef int32_t mixprec_rounding;
enum {
  MIXPREC_ROUND_NEAREST_EVEN = 0,
  MIXPREC_ROUND_NEAREST_AWAY = 1,
  MIXPREC_ROUND_TOWARD_ZERO = 2
};

MIXPREC_API mixprec_status mixprec_round(const float* values, size_t count, mixprec_dtype dtype,
                                         mixprec_rounding rounding, int saturate, float* rounded);
MIXPREC_API mixprec_status mixprec_encode(const float* values, size_t count, mixprec_dtype dtype,
                                          mixprec_rounding rounding, int saturate, void* codes);
MIXPREC_API mixprec_status mixprec_decode(const void* codes, size_t count, mixprec_dtype dtype,
                                          float* values);

/* Scaled formats. Groups run along the rows. */

typedef struct mixprec_quantized {
  mixprec_dtype element;
  mixprec_scaling scaling;
  size_t rows;
  size_t columns;
  uint8_t* codes;     /* One for each value. */
  void* scales;       /* mixprec_scale_count floats, or as many bytes for MX and NVFP4. */
  float tensor_scale; /* mixprec_quantize sets it. */
} mixprec_quantized;

MIXPREC_API mixprec_status mixprec_scale_count(mixprec_scaling scaling, size_t rows, size_t columns,
                                               size_t* count);
MIXPREC_API mixprec_status mixprec_quantize(const float* values, int power_of_two,
                                            mixprec_quantized* quantized);
MIXPREC_API mixprec_status mixprec_dequantize(const mixprec_quantized* quantized, float* values);

/* Products, as a chip adds them. Results are by rows. A `threads` of 0 uses every core. */

typedef struct mixprec_matrix {
  const float* values;
  size_t rows;
  size_t columns;
  int column_major;
} mixprec_matrix;

/* `arithmetic` names an algorithm, a dtype or a recipe. `hardware` may be null. */
MIXPREC_API mixprec_status mixprec_matmul(mixprec_matrix lhs, mixprec_matrix rhs,
                                          const char* arithmetic, const mixprec_hardware* hardware,
                                          int32_t threads, float* product);
/* One of a linear layer's products under the policy: in its recipe or its dtype if autocast is on,
 * and else with its float32 algorithm. It is input x weight, grad x weight or grad x input. */
MIXPREC_API mixprec_status mixprec_linear_product(mixprec_matrix lhs, mixprec_matrix rhs,
                                                  mixprec_product which,
                                                  const mixprec_policy* policy,
                                                  const mixprec_hardware* hardware, int32_t threads,
                                                  float* product);
/* d[i] = c[i] + a[i] . b[i], for each row i. */
MIXPREC_API mixprec_status mixprec_mma(mixprec_matrix a, mixprec_matrix b, const float* c,
                                       mixprec_dtype operands, mixprec_dtype accumulator,
                                       const mixprec_hardware* hardware, float* d);

/* A phrase that names the chip's model for these operands, and says if recordings confirm it. */
MIXPREC_API mixprec_status mixprec_describe_summation(const mixprec_hardware* hardware,
                                                      mixprec_dtype operands, char** phrase);

/* Measures the errors of lhs x rhs, which are stored by rows, against their float64 product. Then
 * it tells `sink` those of every algorithm, least accurate first, and of each named recipe that the
 * chip can run. numerics/matmul.h defines the bits. `hardware` may be null. */
typedef void (*mixprec_accuracy_sink)(const char* arithmetic, double rms_bits, double worst_bits,
                                      void* user);
MIXPREC_API mixprec_status mixprec_measure_accuracy(const double* lhs, const double* rhs,
                                                    mixprec_shape shape,
                                                    const mixprec_hardware* hardware,
                                                    int32_t threads, mixprec_accuracy_sink sink,
                                                    void* user);

/* numerics/tolerance.h says how a test uses these. */
typedef struct mixprec_tolerance {
  double worst_case;
  double relative;
  double noise;
} mixprec_tolerance;
MIXPREC_API mixprec_status mixprec_tolerance_for(const char* arithmetic, size_t inner_dimension,
                                                 const mixprec_hardware* hardware,
                                                 mixprec_dtype result,
                                                 mixprec_tolerance* tolerance);

/* The cast planner. analysis/planner.h describes the fields. */

/* What is_constant can be, apart from 0. */
enum { MIXPREC_CONSTANT_ANY = 1, MIXPREC_CONSTANT_SCALAR = 2, MIXPREC_CONSTANT_VECTOR = 3 };

typedef struct mixprec_graph_tensor {
  mixprec_dtype dtype;
  int is_output;
  int is_constant;
  double largest;
  double smallest;
} mixprec_graph_tensor;

typedef struct mixprec_graph_node {
  const char* op;
  const char* module; /* May be null. */
  const size_t* inputs;
  size_t input_count;
  const size_t* outputs;
  size_t output_count;
  uint64_t unsupported; /* Bit N stands for the dtype with the number N. */
} mixprec_graph_node;

typedef struct mixprec_graph {
  const mixprec_graph_tensor* tensors;
  size_t tensor_count;
  const mixprec_graph_node* nodes;
  size_t node_count;
} mixprec_graph;

typedef int32_t mixprec_reason;
enum {
  MIXPREC_REASON_KEPT = 0,
  MIXPREC_REASON_UNKNOWN_OP = 1,
  MIXPREC_REASON_TABLE = 2,
  MIXPREC_REASON_OP_RULE = 3,
  MIXPREC_REASON_MODULE = 4,
  MIXPREC_REASON_FEWEST_CASTS = 5,
  MIXPREC_REASON_RANGE = 6,
  MIXPREC_REASON_ANGLE = 7,
  MIXPREC_REASON_CONSTANT = 8,
  MIXPREC_REASON_UNSUPPORTED = 9,
  MIXPREC_REASON_OWN_TYPE = 10,
  MIXPREC_REASON_PROMOTED = 11
};

/* The caller gives the four arrays, and any of them may be null. */
typedef struct mixprec_plan {
  mixprec_dtype* node_dtypes;
  mixprec_reason* reasons;
  mixprec_dtype*
      input_dtypes; /* For each input of the first node, then of the second, and so on. */
  mixprec_dtype* tensor_dtypes;
  size_t casts;
  char** warnings; /* Free it with mixprec_list_free. */
} mixprec_plan;

MIXPREC_API mixprec_status mixprec_plan_graph(const mixprec_policy* policy, mixprec_device device,
                                              const mixprec_graph* graph, mixprec_plan* plan);
MIXPREC_API mixprec_status mixprec_describe_reason(mixprec_reason reason, const char** phrase);

typedef struct mixprec_graph_use {
  size_t node;
  size_t input;
} mixprec_graph_use;

typedef struct mixprec_graph_cast {
  size_t tensor;
  mixprec_dtype from;
  mixprec_dtype to;
  const mixprec_graph_use* uses;
  size_t use_count;
  int is_output;
  int keeps_original;
  double at_least;
} mixprec_graph_cast;

/* The library owns all of it, until mixprec_graph_plan_destroy. */
typedef struct mixprec_graph_plan {
  const mixprec_dtype* node_dtypes;
  const mixprec_reason* reasons;
  const mixprec_dtype* tensor_dtypes;
  const mixprec_graph_cast* to_cast;
  size_t to_cast_count;
  const mixprec_graph_cast* to_convert;
  size_t to_convert_count;
  const mixprec_finding* findings; /* Only those about nodes and ops. */
  size_t finding_count;
} mixprec_graph_plan;

/* Plans a graph of a resolved model, and lists its casts. `own_types` is null, or has for each
 * tensor the name of the runtime's own type, or null. */
MIXPREC_API mixprec_status mixprec_model_plan_graph(const mixprec_model_plan* model,
                                                    const mixprec_graph* graph,
                                                    const char* const* own_types,
                                                    const mixprec_graph_plan** plan);
MIXPREC_API void mixprec_graph_plan_destroy(const mixprec_graph_plan* plan);

/* The search, by ask and tell. analysis/search.h says what each field means. */

typedef struct mixprec_search mixprec_search;

typedef int32_t mixprec_metric;
enum { MIXPREC_METRIC_RELATIVE = 0, MIXPREC_METRIC_KL = 1, MIXPREC_METRIC_OTHER = 2 };

typedef int32_t mixprec_step;
enum {
  MIXPREC_STEP_DONE = 0,
  MIXPREC_STEP_SCORE = 1,
  MIXPREC_STEP_MEASURE = 2,
  MIXPREC_STEP_CHECK = 3
};

/* Its lists end with a null pointer, and each may be null. */
typedef struct mixprec_search_problem {
  mixprec_device device;
  const char* const* ladder; /* Null for the policy as it is, and then float32. */
  const char* const* names;
  const char* const* const* ties; /* Null for the usual ones. */
  const char* const* without_recipe;
  int trains;
  double max_error;
  double max_bits; /* Unless it is 0, it is the budget. */
  double headroom;
  mixprec_metric metric;
  size_t held_out;
} mixprec_search_problem;

typedef struct mixprec_unit_product {
  mixprec_shape shape;
  int has_weight;
  double count;
  mixprec_op op; /* MIXPREC_OP_MATMUL or MIXPREC_OP_CONV. */
} mixprec_unit_product;

typedef struct mixprec_search_unit {
  const char* name;
  const double* effects; /* For each rung. */
  const double* costs;   /* The same, or null if they follow from the products. */
  const mixprec_unit_product* products;
  size_t product_count;
  double weights;
  int lacks_range; /* It has values that matter, without headroom under the scoring policy. */
} mixprec_search_unit;

typedef struct mixprec_curve_point {
  double cost;
  double bits;
  double error;
  int is_measured;
} mixprec_curve_point;

typedef struct mixprec_search_result {
  mixprec_curve_point point;
  double least_error; /* The interval. Without one, both are NaN. */
  double most_error;
  double coverage;
  size_t passes;
  int meets_budget;
} mixprec_search_result;

/* `hardware` may be null. */
MIXPREC_API mixprec_status mixprec_search_create(const mixprec_policy* policy,
                                                 const mixprec_hardware* hardware,
                                                 const mixprec_search_problem* problem,
                                                 mixprec_search** search);
MIXPREC_API void mixprec_search_destroy(mixprec_search* search);
/* The caller destroys each policy that these give. It is null once the search is done. */
MIXPREC_API mixprec_status mixprec_search_ask(const mixprec_search* search, mixprec_step* step,
                                              mixprec_policy** policy);
/* While it asks for scores: the policy with every module on that rung. */
MIXPREC_API mixprec_status mixprec_search_rung(const mixprec_search* search, size_t rung,
                                               mixprec_policy** policy);
MIXPREC_API mixprec_status mixprec_search_tell_scores(mixprec_search* search,
                                                      const mixprec_search_unit* units,
                                                      size_t count);
MIXPREC_API mixprec_status mixprec_search_tell_errors(mixprec_search* search, const double* errors,
                                                      size_t count, double coverage);
MIXPREC_API mixprec_status mixprec_search_aim(mixprec_search* search, double max_error,
                                              double max_bits);
MIXPREC_API mixprec_status mixprec_search_best(const mixprec_search* search,
                                               mixprec_search_result* result,
                                               mixprec_policy** policy);
/* Writes at most `capacity` points, and gives the number of all. */
MIXPREC_API mixprec_status mixprec_search_curve(const mixprec_search* search,
                                                mixprec_curve_point* points, size_t capacity,
                                                size_t* count);

/* Reports. */

/* The JSON of `mixprec show`, for which `hardware` may be null, and that of `mixprec hardware`. */
MIXPREC_API mixprec_status mixprec_policy_report(const mixprec_policy* policy,
                                                 const mixprec_hardware* hardware, char** json);
MIXPREC_API mixprec_status mixprec_hardware_report(const mixprec_hardware* hardware, char** json);
/* What the policy asks for and the chip cannot give. */
MIXPREC_API mixprec_status mixprec_hardware_warnings(const mixprec_hardware* hardware,
                                                     const mixprec_policy* policy,
                                                     char*** warnings);
/* The patterns that match none of a model's modules, and the rules that never win. */
MIXPREC_API mixprec_status mixprec_policy_check_modules(const mixprec_policy* policy,
                                                        const char* const* names, size_t count,
                                                        char*** complaints);
/* Three texts for each difference: its key, the left value and the right value. */
MIXPREC_API mixprec_status mixprec_policy_diff(const mixprec_policy* left,
                                               const mixprec_policy* right, char*** differences);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* MIXPREC_C_ANALYSIS_H_ */
