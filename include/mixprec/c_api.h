/* The C ABI, in plain C99. It shares its state with the C++ API, whose headers give the details.
 *
 * A function that returns mixprec_status writes its outputs only on MIXPREC_OK. A null pointer or
 * a number that names nothing gives MIXPREC_INVALID_ARGUMENT, and no exception escapes. Text is
 * UTF-8. Everything is thread-safe, except changing one mixprec_policy while another thread uses
 * it. Numbers and functions are only ever added. c_plan.h has Resolve, and c_analysis.h the
 * numerics and the planner. */
#ifndef MIXPREC_C_API_H_
#define MIXPREC_C_API_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#include "mixprec/detail/macros.h"
#include "mixprec/version.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t mixprec_status;
enum {
  MIXPREC_OK = 0,
  MIXPREC_INVALID_ARGUMENT = 1,
  MIXPREC_NOT_FOUND = 2,
  MIXPREC_ALREADY_EXISTS = 3,
  MIXPREC_FAILED_PRECONDITION = 4, /* An unrepresentable flag, a banned op, a misplaced leave. */
  MIXPREC_OVER_LIMIT = 5,
  MIXPREC_OTHER_ERROR = 6
};

typedef int32_t mixprec_precision;
enum {
  MIXPREC_PRECISION_NONE = 0,
  MIXPREC_PRECISION_IEEE = 1,
  MIXPREC_PRECISION_TF32 = 2,
  MIXPREC_PRECISION_BF16 = 3,
  MIXPREC_PRECISION_TF32X3 = 4,
  MIXPREC_PRECISION_BF16X3 = 5,
  MIXPREC_PRECISION_BF16X6 = 6,
  MIXPREC_PRECISION_BF16X9 = 7,
  MIXPREC_PRECISION_XLA_DEFAULT = 8,
  MIXPREC_PRECISION_XLA_HIGH = 9
};

typedef int32_t mixprec_backend;
enum {
  MIXPREC_BACKEND_GENERIC = 0,
  MIXPREC_BACKEND_CUDA = 1,
  MIXPREC_BACKEND_MKLDNN = 2,
  MIXPREC_BACKEND_XPU = 3,
  MIXPREC_BACKEND_XLA = 4
};

typedef int32_t mixprec_op;
enum { MIXPREC_OP_ALL = 0, MIXPREC_OP_MATMUL = 1, MIXPREC_OP_CONV = 2, MIXPREC_OP_RNN = 3 };

typedef int32_t mixprec_dtype;
enum {
  MIXPREC_DTYPE_NONE = 0,
  MIXPREC_DTYPE_FLOAT64 = 1,
  MIXPREC_DTYPE_FLOAT32 = 2,
  MIXPREC_DTYPE_TF32 = 3,
  MIXPREC_DTYPE_FLOAT16 = 4,
  MIXPREC_DTYPE_BFLOAT16 = 5,
  MIXPREC_DTYPE_FLOAT8_E3M4 = 6,
  MIXPREC_DTYPE_FLOAT8_E4M3 = 7,
  MIXPREC_DTYPE_FLOAT8_E4M3FN = 8,
  MIXPREC_DTYPE_FLOAT8_E4M3FNUZ = 9,
  MIXPREC_DTYPE_FLOAT8_E4M3B11FNUZ = 10,
  MIXPREC_DTYPE_FLOAT8_E5M2 = 11,
  MIXPREC_DTYPE_FLOAT8_E5M2FNUZ = 12,
  MIXPREC_DTYPE_FLOAT8_E8M0FNU = 13,
  MIXPREC_DTYPE_FLOAT6_E2M3FN = 14,
  MIXPREC_DTYPE_FLOAT6_E3M2FN = 15,
  MIXPREC_DTYPE_FLOAT4_E2M1FN = 16,
  MIXPREC_DTYPE_BOOL = 17,
  MIXPREC_DTYPE_INT8 = 18,
  MIXPREC_DTYPE_INT16 = 19,
  MIXPREC_DTYPE_INT32 = 20,
  MIXPREC_DTYPE_INT64 = 21,
  MIXPREC_DTYPE_UINT8 = 22,
  MIXPREC_DTYPE_UINT16 = 23,
  MIXPREC_DTYPE_UINT32 = 24,
  MIXPREC_DTYPE_UINT64 = 25,
  MIXPREC_DTYPE_COMPLEX32 = 26,
  MIXPREC_DTYPE_COMPLEX64 = 27,
  MIXPREC_DTYPE_COMPLEX128 = 28,
  MIXPREC_DTYPE_INT4 = 29
};

typedef int32_t mixprec_device;
enum {
  MIXPREC_DEVICE_CPU = 0,
  MIXPREC_DEVICE_CUDA = 1,
  MIXPREC_DEVICE_XPU = 2,
  MIXPREC_DEVICE_MPS = 3,
  MIXPREC_DEVICE_MTIA = 4,
  MIXPREC_DEVICE_MAIA = 5,
  MIXPREC_DEVICE_XLA = 6,
  MIXPREC_DEVICE_OTHER = 31
};

typedef int32_t mixprec_cast_policy;
enum {
  MIXPREC_CAST_UNLISTED = 0,
  MIXPREC_CAST_LOWER_PRECISION_FP = 1,
  MIXPREC_CAST_FP32 = 2,
  MIXPREC_CAST_FP32_SET_OPT_DTYPE = 3,
  MIXPREC_CAST_FP32_APPEND_DTYPE = 4,
  MIXPREC_CAST_PROMOTE = 5,
  MIXPREC_CAST_BANNED = 6,
  MIXPREC_CAST_FIXED_DTYPE = 7
};

typedef int32_t mixprec_legacy_flag;
enum {
  MIXPREC_LEGACY_FLOAT32_MATMUL_PRECISION = 0,
  MIXPREC_LEGACY_CUBLAS_ALLOW_TF32 = 1,
  MIXPREC_LEGACY_CUDNN_ALLOW_TF32 = 2,
  MIXPREC_LEGACY_ONEDNN_ALLOW_TF32 = 3,
  MIXPREC_LEGACY_XLA_MAT_MUL_PRECISION = 4
};

typedef int32_t mixprec_accumulation;
enum {
  MIXPREC_ACCUMULATION_FP16_REDUCTION = 0,
  MIXPREC_ACCUMULATION_FP16_SPLIT_K = 1,
  MIXPREC_ACCUMULATION_BF16_REDUCTION = 2,
  MIXPREC_ACCUMULATION_BF16_SPLIT_K = 3,
  MIXPREC_ACCUMULATION_FP16_ACCUMULATION = 4,
  MIXPREC_ACCUMULATION_CPU_FP16_REDUCTION = 5,
  MIXPREC_ACCUMULATION_MATH_SDP_REDUCTION = 6
};

typedef int32_t mixprec_support;
enum { MIXPREC_SUPPORT_UNSUPPORTED = 0, MIXPREC_SUPPORT_EMULATED = 1, MIXPREC_SUPPORT_NATIVE = 2 };

typedef int32_t mixprec_if_not_native;
enum {
  MIXPREC_IF_NOT_NATIVE_FAIL = 0,
  MIXPREC_IF_NOT_NATIVE_WIDEN = 1,
  MIXPREC_IF_NOT_NATIVE_KEEP = 2
};

typedef int32_t mixprec_role;
enum { MIXPREC_ROLE_INPUT = 0, MIXPREC_ROLE_WEIGHT = 1, MIXPREC_ROLE_GRAD = 2 };

typedef int32_t mixprec_scaling;
enum {
  MIXPREC_SCALING_TENSOR = 0,
  MIXPREC_SCALING_ROW = 1,
  MIXPREC_SCALING_BLOCK128 = 2,
  MIXPREC_SCALING_BLOCK128X128 = 3,
  MIXPREC_SCALING_MX_FLOOR = 4,
  MIXPREC_SCALING_MX_CEIL = 5,
  MIXPREC_SCALING_MX_EVEN = 6,
  MIXPREC_SCALING_MX_RCEIL = 7,
  MIXPREC_SCALING_NVFP4 = 8
};

typedef int32_t mixprec_obstacle;
enum {
  MIXPREC_OBSTACLE_NONE = 0,
  MIXPREC_OBSTACLE_NO_RECIPE = 1,
  MIXPREC_OBSTACLE_AUTOCAST_OFF = 2,
  MIXPREC_OBSTACLE_ELEMENT = 3,
  MIXPREC_OBSTACLE_SCALING = 4,
  MIXPREC_OBSTACLE_E5M2_PAIR = 5,
  MIXPREC_OBSTACLE_INNER = 6,
  MIXPREC_OBSTACLE_COLUMNS = 7,
  MIXPREC_OBSTACLE_ROWS = 8,
  MIXPREC_OBSTACLE_NO_KERNELS = 9,
  MIXPREC_OBSTACLE_NOT_MATMUL = 10
};

typedef int32_t mixprec_scale_rounding;
enum {
  MIXPREC_SCALE_NEAREST = 0,
  MIXPREC_SCALE_POWER_OF_TWO = 1,
  MIXPREC_SCALE_FLOOR = 2,
  MIXPREC_SCALE_CEIL = 3,
  MIXPREC_SCALE_EVEN = 4,
  MIXPREC_SCALE_RCEIL = 5,
  MIXPREC_SCALE_THREE_QUARTERS = 6
};

typedef int32_t mixprec_product;
enum {
  MIXPREC_PRODUCT_FORWARD = 0,
  MIXPREC_PRODUCT_INPUT_GRAD = 1,
  MIXPREC_PRODUCT_WEIGHT_GRAD = 2
};

typedef struct mixprec_policy mixprec_policy;
typedef struct mixprec_hardware mixprec_hardware;
typedef struct mixprec_module mixprec_module;
typedef struct mixprec_op_handle mixprec_op_handle; /* Never freed. */
typedef uint64_t mixprec_scope;                     /* Never 0, and never reused. */

/* Another name for the modules at and beneath `own`. Each {} stands for a number. */
typedef struct mixprec_alias {
  const char* own;
  const char* other;
} mixprec_alias;

/* The library. */

/* The loaded library's MIXPREC_VERSION. */
MIXPREC_API int32_t mixprec_version(void);
/* The text of this thread's latest failure, valid until its next one. Never null. */
MIXPREC_API const char* mixprec_last_error(void);
/* Frees a `char*` that a function here gave out. Like the destroy functions, it ignores null. */
MIXPREC_API void mixprec_string_free(char* text);
/* A null `sink` restores the default, standard error. */
MIXPREC_API mixprec_status mixprec_set_warning_sink(void (*sink)(const char* message, void* user),
                                                    void* user);
MIXPREC_API mixprec_status mixprec_set_deprecation_notices(int on);

/* Names. A `const char*` output lasts for the life of the process. */

MIXPREC_API mixprec_status mixprec_precision_name(mixprec_precision precision, const char** name);
MIXPREC_API mixprec_status mixprec_dtype_name(mixprec_dtype dtype, const char** name);
MIXPREC_API mixprec_status mixprec_parse_dtype(const char* name, mixprec_dtype* dtype);
MIXPREC_API mixprec_status mixprec_parse_node(const char* name, mixprec_backend* backend,
                                              mixprec_op* op);
MIXPREC_API mixprec_status mixprec_parse_device(const char* name, mixprec_device* device);
MIXPREC_API mixprec_status mixprec_register_backend(const char* name,
                                                    const mixprec_precision* accepts, size_t count,
                                                    mixprec_backend* backend);
MIXPREC_API mixprec_status mixprec_register_op(mixprec_backend backend, const char* name,
                                               mixprec_op* op);
MIXPREC_API mixprec_status mixprec_register_device(const char* name, mixprec_dtype default_dtype,
                                                   mixprec_device ops_like, mixprec_device* device);

/* Policies as values. */

MIXPREC_API mixprec_status mixprec_policy_create(mixprec_policy** policy);
MIXPREC_API mixprec_status mixprec_policy_clone(const mixprec_policy* policy,
                                                mixprec_policy** copy);
MIXPREC_API void mixprec_policy_destroy(mixprec_policy* policy);
/* Any setting, with the keys of the command line's --set. */
MIXPREC_API mixprec_status mixprec_policy_set(mixprec_policy* policy, const char* key,
                                              const char* value);
MIXPREC_API mixprec_status mixprec_policy_apply_file(mixprec_policy* policy, const char* path);
MIXPREC_API mixprec_status mixprec_policy_apply_json(mixprec_policy* policy, const char* json,
                                                     size_t size);
MIXPREC_API mixprec_status mixprec_policy_apply_environment(mixprec_policy* policy);
MIXPREC_API mixprec_status mixprec_policy_to_json(const mixprec_policy* policy, char** json);
/* The resolved value, which can be NONE, and its source. */
MIXPREC_API mixprec_status mixprec_policy_resolve(const mixprec_policy* policy,
                                                  mixprec_backend backend, mixprec_op op,
                                                  mixprec_precision* value, char** source);
/* "true", "false" or a level. */
MIXPREC_API mixprec_status mixprec_policy_read_legacy(const mixprec_policy* policy,
                                                      mixprec_legacy_flag flag, char** value);
MIXPREC_API mixprec_status mixprec_policy_write_legacy(mixprec_policy* policy,
                                                       mixprec_legacy_flag flag, const char* value);
MIXPREC_API mixprec_status mixprec_policy_fingerprint(const mixprec_policy* policy,
                                                      uint64_t* fingerprint);

/* The process policy. Each change is one atomic update. */

MIXPREC_API mixprec_status mixprec_process_policy(mixprec_policy** copy);
MIXPREC_API mixprec_status mixprec_set_process_policy(const mixprec_policy* policy);
MIXPREC_API mixprec_status mixprec_set(const char* key, const char* value);
MIXPREC_API mixprec_status mixprec_apply_file(const char* path);
MIXPREC_API mixprec_status mixprec_apply_environment(void);
MIXPREC_API mixprec_status mixprec_write_legacy(mixprec_legacy_flag flag, const char* value);

/* This thread's view: the process policy under its scopes. */

MIXPREC_API mixprec_status mixprec_current_policy(mixprec_policy** capture);
MIXPREC_API mixprec_status mixprec_fp32_precision(mixprec_backend backend, mixprec_op op,
                                                  mixprec_precision* value);
MIXPREC_API mixprec_status mixprec_allows(mixprec_accumulation flag, int* allowed);
MIXPREC_API mixprec_status mixprec_read_legacy(mixprec_legacy_flag flag, char** value);

/* Scopes. Each affects the thread that entered it, so while a coroutine is suspended inside one,
 * all else that runs on its thread sees it. Those still open when their thread ends are left then.
 */

MIXPREC_API mixprec_status mixprec_enter_override(const mixprec_policy* settings,
                                                  mixprec_scope* scope);
MIXPREC_API mixprec_status mixprec_enter_policy(const mixprec_policy* policy, mixprec_scope* scope);
/* MIXPREC_DTYPE_NONE inherits the dtype. */
MIXPREC_API mixprec_status mixprec_enter_autocast(mixprec_device device, mixprec_dtype dtype,
                                                  int enabled, mixprec_scope* scope);
MIXPREC_API mixprec_status mixprec_enter_no_autocast(mixprec_scope* scope);
MIXPREC_API mixprec_status mixprec_enter_xla_autocast(const mixprec_hardware* hardware,
                                                      mixprec_dtype dtype, int enabled,
                                                      int cuda_runtime, mixprec_scope* scope);
/* Leaves this thread's innermost scope. For any other scope it fails, and changes nothing. */
MIXPREC_API mixprec_status mixprec_leave(mixprec_scope scope);
/* Leaves any scope of this thread, and keeps those inside it as if it had never been entered. It
 * fails only while a C++ scope or region is open inside it. */
MIXPREC_API mixprec_status mixprec_leave_any_order(mixprec_scope scope);

/* Rules by module. They come from a policy's "modules" section. */

/* A new policy with the rules for `path` laid over it. The sources of its answers name the rules.
 */
MIXPREC_API mixprec_status mixprec_policy_for_module(const mixprec_policy* policy, const char* path,
                                                     mixprec_policy** result);
/* Writes the positions of the first `capacity` rules that match `path`, and how many match in all.
 * `rules` may be null if `capacity` is 0. */
MIXPREC_API mixprec_status mixprec_policy_module_rules(const mixprec_policy* policy,
                                                       const char* path, size_t* rules,
                                                       size_t capacity, size_t* count);
/* Adds a rule after the others. `dtype` may be NONE, and `settings` may be null. */
MIXPREC_API mixprec_status mixprec_policy_add_module_rule(mixprec_policy* policy,
                                                          const char* const* patterns, size_t count,
                                                          mixprec_dtype dtype,
                                                          const mixprec_policy* settings);
/* A handle follows every change of the policy. It may be destroyed while it is entered. */
MIXPREC_API mixprec_status mixprec_module_create(const char* path, mixprec_module** module);
/* A handle for each of a model's modules. Only these match a range that counts from the end. */
MIXPREC_API mixprec_status mixprec_modules_create(const char* const* paths, size_t count,
                                                  const mixprec_alias* aliases, size_t alias_count,
                                                  mixprec_module** modules);
MIXPREC_API void mixprec_module_destroy(mixprec_module* module);
MIXPREC_API mixprec_status mixprec_enter_module(const mixprec_module* module, mixprec_scope* scope);

/* Autocast. */

typedef struct mixprec_input {
  mixprec_dtype dtype;
  mixprec_device device;
} mixprec_input;

typedef struct mixprec_call {
  mixprec_device device;
  int has_dtype_arg;
  const mixprec_op_handle* op;
  const mixprec_input* inputs; /* May be null if `count` is 0, and then so may `dtypes` below. */
  size_t count;
} mixprec_call;

typedef struct mixprec_casts {
  mixprec_cast_policy policy;
  mixprec_dtype dtype;     /* What eligible inputs get, or NONE. */
  mixprec_dtype requested; /* Differs from `dtype` after a hardware fallback. */
  mixprec_dtype dtype_arg; /* What to pass as the op's dtype argument, or NONE. */
} mixprec_casts;

MIXPREC_API mixprec_status mixprec_get_op_handle(const char* name, const mixprec_op_handle** op);
MIXPREC_API mixprec_status mixprec_autocast_state(mixprec_device device, int* enabled,
                                                  mixprec_dtype* dtype);
/* UNLISTED if the op has no rule or autocast is off. */
MIXPREC_API mixprec_status mixprec_autocast_rule(mixprec_device device, const mixprec_op_handle* op,
                                                 mixprec_cast_policy* policy);
/* Writes each input's dtype to `dtypes`, which has room for call->count. A banned op fails. */
MIXPREC_API mixprec_status mixprec_autocast(const mixprec_call* call, mixprec_dtype* dtypes,
                                            mixprec_casts* casts);

/* Hardware. The first function knows the chips that this thread's policy declares, and the second
 * those of a given policy. */

MIXPREC_API mixprec_status mixprec_hardware_bind(const char* name, mixprec_hardware** hardware);
MIXPREC_API mixprec_status mixprec_policy_hardware_bind(const mixprec_policy* policy,
                                                        const char* name,
                                                        mixprec_hardware** hardware);
MIXPREC_API void mixprec_hardware_destroy(mixprec_hardware* hardware);
MIXPREC_API mixprec_status mixprec_hardware_support(const mixprec_hardware* hardware,
                                                    mixprec_dtype dtype, mixprec_support* support);
MIXPREC_API mixprec_status mixprec_hardware_native_e4m3(const mixprec_hardware* hardware,
                                                        mixprec_dtype* dtype);
/* This thread's view, as it comes out on the hardware. */
MIXPREC_API mixprec_status mixprec_hardware_fp32_precision(const mixprec_hardware* hardware,
                                                           mixprec_backend backend, mixprec_op op,
                                                           mixprec_precision* value);
MIXPREC_API mixprec_status mixprec_hardware_allows(const mixprec_hardware* hardware,
                                                   mixprec_accumulation flag, int* allowed);
MIXPREC_API mixprec_status mixprec_hardware_autocast(const mixprec_hardware* hardware,
                                                     const mixprec_call* call,
                                                     mixprec_if_not_native if_not_native,
                                                     mixprec_dtype* dtypes, mixprec_casts* casts);
MIXPREC_API mixprec_status mixprec_hardware_autocast_state(const mixprec_hardware* hardware,
                                                           mixprec_device device, int* enabled,
                                                           mixprec_dtype* dtype);
MIXPREC_API mixprec_status mixprec_hardware_autocast_rule(const mixprec_hardware* hardware,
                                                          mixprec_device device,
                                                          const mixprec_op_handle* op,
                                                          mixprec_cast_policy* policy);
/* The device type of its tensors. */
MIXPREC_API mixprec_status mixprec_hardware_device(const mixprec_hardware* hardware,
                                                   mixprec_device* device);
/* A given policy, as it comes out on the hardware. */
MIXPREC_API mixprec_status mixprec_hardware_explain(const mixprec_hardware* hardware,
                                                    const mixprec_policy* policy,
                                                    mixprec_backend backend, mixprec_op op,
                                                    mixprec_precision* value, int* falls_short,
                                                    char** reason);
MIXPREC_API mixprec_status mixprec_hardware_fingerprint(const mixprec_hardware* hardware,
                                                        const mixprec_policy* policy,
                                                        uint64_t* fingerprint);

/* Decisions from a policy value alone. They look rules up by name, and so cost more. */

MIXPREC_API mixprec_status mixprec_policy_for_hardware(const mixprec_policy* policy,
                                                       const mixprec_hardware* hardware,
                                                       mixprec_policy** result);
MIXPREC_API mixprec_status mixprec_policy_fp32_precision(const mixprec_policy* policy,
                                                         mixprec_backend backend, mixprec_op op,
                                                         mixprec_precision* value);
MIXPREC_API mixprec_status mixprec_policy_allows(const mixprec_policy* policy,
                                                 mixprec_accumulation flag, int* allowed);
MIXPREC_API mixprec_status mixprec_policy_autocast_state(const mixprec_policy* policy,
                                                         mixprec_device device, int* enabled,
                                                         mixprec_dtype* dtype);
/* The rule and its source, whether or not autocast is on. */
MIXPREC_API mixprec_status mixprec_policy_rule(const mixprec_policy* policy, mixprec_device device,
                                               const mixprec_op_handle* op,
                                               mixprec_cast_policy* rule, char** source);
MIXPREC_API mixprec_status mixprec_policy_autocast(const mixprec_policy* policy,
                                                   const mixprec_call* call, mixprec_dtype* dtypes,
                                                   mixprec_casts* casts);

/* Listings. Each is an array of texts that ends with a null pointer. */

MIXPREC_API void mixprec_list_free(char** list);
MIXPREC_API mixprec_status mixprec_list_nodes(char*** names);
MIXPREC_API mixprec_status mixprec_list_devices(char*** names);
MIXPREC_API mixprec_status mixprec_list_hardware(char*** names);
MIXPREC_API mixprec_status mixprec_policy_list_ops(const mixprec_policy* policy,
                                                   mixprec_device device, char*** names);
/* What can make a stock stack on the chip less accurate than the policy's answers. */
MIXPREC_API mixprec_status mixprec_hardware_caveats(const mixprec_hardware* hardware,
                                                    const mixprec_policy* policy, char*** caveats);

/* Diagnostics. These apply a file as the other functions do, and tell `sink` every finding. */

typedef int32_t mixprec_diagnostic;
enum {
  MIXPREC_DIAGNOSTIC_ERROR = 0,
  MIXPREC_DIAGNOSTIC_WARNING = 1,
  MIXPREC_DIAGNOSTIC_OVERRIDE = 2
};
typedef void (*mixprec_diagnostic_sink)(mixprec_diagnostic kind, const char* message, void* user);
MIXPREC_API mixprec_status mixprec_policy_check_file(mixprec_policy* policy, const char* path,
                                                     mixprec_diagnostic_sink sink, void* user);
MIXPREC_API mixprec_status mixprec_policy_check_json(mixprec_policy* policy, const char* json,
                                                     size_t size, mixprec_diagnostic_sink sink,
                                                     void* user);

/* An answer in each vendor's terms. translate.h says what each number is. */

typedef struct mixprec_translation {
  int32_t setting;  /* For cuBLAS the compute type, and for XLA the precision. */
  int32_t second;   /* For cuBLAS the math mode, and for XLA the algorithm. Otherwise 0. */
  const char* name; /* For XLA, JAX's name for both, and for Triton its input_precision. */
  int exact;        /* 0 if it is more accurate than the answer. It is never less accurate. */
} mixprec_translation;

typedef int32_t mixprec_triton_target;
enum {
  MIXPREC_TRITON_NVIDIA = 0,
  MIXPREC_TRITON_GFX942 = 1,
  MIXPREC_TRITON_OTHER_AMD = 2,
  MIXPREC_TRITON_NVIDIA_ROUNDED = 3
};

MIXPREC_API mixprec_status mixprec_to_cublas(mixprec_precision answer, int32_t cuda_version,
                                             int pedantic, int allow_reduced_reduction,
                                             mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_cudnn(mixprec_precision answer, mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_cudnn_graph(mixprec_precision answer,
                                                  mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_miopen(mixprec_precision answer, int tf32_is_emulated,
                                             mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_hipblaslt(mixprec_precision answer, int tf32_is_emulated,
                                                mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_onednn(mixprec_precision answer, int32_t major, int32_t minor,
                                             mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_xla(mixprec_precision answer, mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_xla_level(mixprec_precision answer,
                                                mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_triton(mixprec_precision answer, mixprec_triton_target target,
                                             int has_bf16_passes, mixprec_translation* result);
MIXPREC_API mixprec_status mixprec_to_stablehlo(mixprec_precision answer, const char** precision,
                                                char** algorithm);

/* Recipes. Set one with mixprec_policy_set(policy, "recipe", "mxfp8"), or in a file. */

/* A product of rows x inner by inner x columns. A size of 0 is not known. */
typedef struct mixprec_shape {
  size_t rows;
  size_t inner;
  size_t columns;
} mixprec_shape;

typedef struct mixprec_operand {
  mixprec_obstacle obstacle; /* NONE if the recipe runs. */
  const char* reason;        /* The obstacle in words, for the life of the process. */
  mixprec_dtype dtype;       /* The region's, for the bias and the result. NONE without autocast. */
  mixprec_dtype element;     /* The same as `dtype` unless the recipe runs. */
  /* The rest is 0 unless the recipe runs and narrows this operand. */
  mixprec_scaling scaling; /* The preset whose kernels take it. The next fields are exact. */
  mixprec_dtype scale;
  int32_t block_rows; /* A group's size across the inner dimension and along it. 0 is all. */
  int32_t block;
  int fast_accumulation;
  mixprec_scale_rounding rounding;
  const char* torch_refusal; /* Why torch._scaled_mm does not run it, or "". Never null. */
} mixprec_operand;

/* One operand of a linear layer's forward product in this thread's view, or for the role GRAD of
 * the input's gradient. It neither locks nor allocates. */
MIXPREC_API mixprec_status mixprec_hardware_recipe(const mixprec_hardware* hardware,
                                                   mixprec_device device, mixprec_role role,
                                                   mixprec_shape shape, mixprec_operand* operand);
/* The same for any of the three products. */
MIXPREC_API mixprec_status mixprec_hardware_product_recipe(const mixprec_hardware* hardware,
                                                           mixprec_device device,
                                                           mixprec_product product,
                                                           mixprec_role role, mixprec_shape shape,
                                                           mixprec_operand* operand);
/* As the first, for a given policy. */
MIXPREC_API mixprec_status mixprec_hardware_policy_recipe(const mixprec_hardware* hardware,
                                                          const mixprec_policy* policy,
                                                          mixprec_device device, mixprec_role role,
                                                          mixprec_shape shape,
                                                          mixprec_operand* operand);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* MIXPREC_C_API_H_ */
