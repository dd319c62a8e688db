/* The C ABI of resolve.h, op_facts.h and kernels.h, which describe the fields. The conventions of
 * c_api.h hold. */
#ifndef MIXPREC_C_PLAN_H_
#define MIXPREC_C_PLAN_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#include "mixprec/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t mixprec_region_state;
enum { MIXPREC_REGION_OFF = 0, MIXPREC_REGION_NARROW = 1, MIXPREC_REGION_FULL_PRECISION = 2 };

typedef int32_t mixprec_finding_kind;
enum {
  MIXPREC_FINDING_DEAD_PATTERN = 0,
  MIXPREC_FINDING_SHADOWED_RULE = 1,
  MIXPREC_FINDING_NEEDS_NAMES = 2,
  MIXPREC_FINDING_OTHER_DEVICE = 3,
  MIXPREC_FINDING_OTHER_BACKEND = 4,
  MIXPREC_FINDING_BORROWED_DEVICE = 5,
  MIXPREC_FINDING_AUTOCAST_OFF = 6,
  MIXPREC_FINDING_SCALED_RULE = 7,
  MIXPREC_FINDING_CHIP_LACKS = 8,
  MIXPREC_FINDING_RECIPE_SHAPE = 9,
  MIXPREC_FINDING_RECIPE_NOT_RUN = 10,
  MIXPREC_FINDING_TORCH_REFUSES = 11,
  MIXPREC_FINDING_STORAGE_KEPT = 12,
  MIXPREC_FINDING_GRAPH_NODE = 13,
  MIXPREC_FINDING_UNKNOWN_OP = 14,
  MIXPREC_FINDING_DEAD_OP_RULE = 15,
  MIXPREC_FINDING_OWN_TYPE = 16,
  MIXPREC_FINDING_ROUNDED_WEIGHTS = 17,
  MIXPREC_FINDING_ROUNDED_BUFFERS = 18
};

typedef struct mixprec_target {
  mixprec_device device;            /* MIXPREC_DEVICE_OTHER takes the chip's. */
  const mixprec_hardware* hardware; /* May be null. */
  int opens_region;
  int follows_file;
  int lacks_recipes;
  int keeps_storage;
  const mixprec_alias* aliases; /* May be null if there are none. */
  size_t alias_count;
} mixprec_target;

/* All but the name may be 0. */
typedef struct mixprec_module_info {
  const char* name;
  int is_linear;
  mixprec_shape shape;
  mixprec_dtype stored;
} mixprec_module_info;

typedef struct mixprec_region {
  mixprec_region_state state;
  mixprec_dtype dtype;
} mixprec_region;

/* One product of a linear layer. An operand's `element` is its dtype whether or not a recipe runs.
 */
typedef struct mixprec_product_plan {
  mixprec_operand left;
  mixprec_operand right;
  mixprec_precision algorithm; /* For float32 operands. */
  mixprec_dtype accumulator;
} mixprec_product_plan;

typedef struct mixprec_module_plan {
  mixprec_region region;
  mixprec_dtype storage;
  mixprec_precision matmul;
  mixprec_precision conv;
  uint32_t sums;                    /* Bit N is set if the accumulation switch N is on. */
  mixprec_product_plan products[3]; /* By mixprec_product. */
  /* The module rule that decided each of those, or -1. */
  int32_t region_rule;
  int32_t storage_rule;
  int32_t algorithm_rule;
  int32_t sums_rule;
  int32_t recipe_rule;
} mixprec_module_plan;

/* Its pointers last as long as the plan or table that gave it. */
typedef struct mixprec_finding {
  mixprec_finding_kind kind;
  int is_warning;
  const char* message;
  int32_t rule; /* Or -1. */
  const char* pattern;
  const size_t* modules;
  size_t module_count;
} mixprec_finding;

typedef struct mixprec_model_plan mixprec_model_plan;

/* `modules` may be null if `count` is 0. */
MIXPREC_API mixprec_status mixprec_resolve(const mixprec_policy* policy,
                                           const mixprec_target* target,
                                           const mixprec_module_info* modules, size_t count,
                                           mixprec_model_plan** plan);
MIXPREC_API void mixprec_model_plan_destroy(mixprec_model_plan* plan);

MIXPREC_API mixprec_status mixprec_model_plan_findings(const mixprec_model_plan* plan,
                                                       const mixprec_finding** findings,
                                                       size_t* count);

/* These take a module's position among those that were resolved. */
MIXPREC_API mixprec_status mixprec_model_plan_module(const mixprec_model_plan* plan, size_t module,
                                                     mixprec_module_plan* result);
MIXPREC_API mixprec_status mixprec_model_plan_inside(const mixprec_model_plan* plan, size_t module,
                                                     mixprec_region outside,
                                                     mixprec_region* inside);
/* The rule that decides an op's casts, with its dtype if it is a fixed one. */
MIXPREC_API mixprec_status mixprec_model_plan_rule(const mixprec_model_plan* plan, size_t module,
                                                   const char* op, mixprec_cast_policy* rule,
                                                   mixprec_dtype* dtype);
/* The value of an `x-` key, or of a member such as "x-ggml.type"; null if the module has none. */
MIXPREC_API mixprec_status mixprec_model_plan_extension(const mixprec_model_plan* plan,
                                                        size_t module, const char* key,
                                                        char** value);

/* A runtime's own ops. */

typedef int32_t mixprec_op_class;
enum {
  MIXPREC_CLASS_PRODUCT = 0,
  MIXPREC_CLASS_WIDE = 1,
  MIXPREC_CLASS_FOLLOWS = 2,
  MIXPREC_CLASS_MOVES = 3,
  MIXPREC_CLASS_READS = 4,
  MIXPREC_CLASS_KEEPS = 5
};

typedef int32_t mixprec_range_effect;
enum {
  MIXPREC_RANGE_PLAIN = 0,
  MIXPREC_RANGE_GROWS = 1,
  MIXPREC_RANGE_BOUNDS = 2,
  MIXPREC_RANGE_INVERTS = 3,
  MIXPREC_RANGE_MULTIPLIES = 4,
  MIXPREC_RANGE_DIVIDES = 5,
  MIXPREC_RANGE_TAKES_ANGLE = 6
};

typedef struct mixprec_op_facts {
  mixprec_op_class op_class;
  const char* like; /* May be null. */
  mixprec_range_effect range;
  uint32_t kept_inputs;
  mixprec_dtype result;
  uint32_t mask_inputs;
} mixprec_op_facts;

MIXPREC_API mixprec_status mixprec_policy_declare_op(mixprec_policy* policy, const char* op,
                                                     const mixprec_op_facts* facts);

/* One query for a kernel. */

typedef struct mixprec_kernel_types {
  mixprec_dtype storage;
  mixprec_dtype operands;
  mixprec_dtype accumulator;
  mixprec_dtype result;
  mixprec_precision algorithm;
  int has_recipe;
  int is_banned;
} mixprec_kernel_types;

typedef struct mixprec_kernel_table mixprec_kernel_table;

/* For the modules that were resolved. The table can outlive the plan. */
MIXPREC_API mixprec_status mixprec_kernel_table_create(const mixprec_model_plan* plan,
                                                       const char* const* ops, size_t count,
                                                       mixprec_kernel_table** table);
MIXPREC_API void mixprec_kernel_table_destroy(mixprec_kernel_table* table);
MIXPREC_API mixprec_status mixprec_kernel_table_findings(const mixprec_kernel_table* table,
                                                         const mixprec_finding** findings,
                                                         size_t* count);
/* The handles are positions among the modules and in `ops`. It neither locks nor allocates. */
MIXPREC_API mixprec_status mixprec_kernel_query(const mixprec_kernel_table* table, size_t module,
                                                size_t op, mixprec_kernel_types* types);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* MIXPREC_C_PLAN_H_ */
