// The C ABI's names, policy values and process policy.
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

absl::StatusOr<LegacyFlag> ToFlag(mixprec_legacy_flag flag) {
  return ToEnum<LegacyFlag>("legacy flag", flag, std::size(kLegacyFlags));
}

absl::Status ReadFlagText(const Policy& policy, mixprec_legacy_flag number, char** value) {
  MIXPREC_ASSIGN_OR_RETURN(flag, ToFlag(number));
  return Give(ReadLegacy(policy, flag, kCaller), value);
}

absl::Status WriteFlagText(Policy& policy, mixprec_legacy_flag number, const char* value) {
  MIXPREC_ASSIGN_OR_RETURN(flag, ToFlag(number));
  return WriteLegacy(policy, flag, value, kCaller);
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

int32_t mixprec_version() { return MIXPREC_VERSION; }

mixprec_status mixprec_set_warning_sink(void (*sink)(const char* message, void* user), void* user) {
  return Call({}, [&] {
    const auto forward = [=](std::string_view message) {
      sink(std::string(message).c_str(), user);
    };
    SetWarningSink(sink != nullptr ? forward : WarningSink());
    return absl::OkStatus();
  });
}

mixprec_status mixprec_set_deprecation_notices(int on) {
  SetDeprecationNotices(on != 0);
  return MIXPREC_OK;
}

mixprec_status mixprec_precision_name(mixprec_precision precision, const char** name) {
  return Call({name}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToPrecision(precision));
    return Give(Name(known), name);
  });
}

mixprec_status mixprec_dtype_name(mixprec_dtype dtype, const char** name) {
  return Call({name}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    return Give(Name(known), name);
  });
}

mixprec_status mixprec_parse_dtype(const char* name, mixprec_dtype* dtype) {
  return Call({name, dtype}, [&] { return Give(ParseDType(name), dtype); });
}

mixprec_status mixprec_parse_node(const char* name, mixprec_backend* backend, mixprec_op* op) {
  return Call({name, backend, op}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ParseNode(name));
    *backend = static_cast<mixprec_backend>(node.backend);
    return Give(node.op, op);
  });
}

mixprec_status mixprec_parse_device(const char* name, mixprec_device* device) {
  return Call({name, device}, [&] { return Give(ParseDeviceType(name), device); });
}

mixprec_status mixprec_register_backend(const char* name, const mixprec_precision* accepts,
                                        size_t count, mixprec_backend* backend) {
  return Call({name, accepts, backend}, [&] {
    PrecisionSet set;
    for (size_t i = 0; i < count; ++i) {
      MIXPREC_ASSIGN_OR_RETURN(precision, ToPrecision(accepts[i]));
      set.Insert(precision);
    }
    return Give(RegisterBackend(name, set), backend);
  });
}

mixprec_status mixprec_register_op(mixprec_backend backend, const char* name, mixprec_op* op) {
  return Call({name, op}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ToNode(backend, MIXPREC_OP_ALL));
    return Give(RegisterOp(node.backend, name), op);
  });
}

mixprec_status mixprec_register_device(const char* name, mixprec_dtype default_dtype,
                                       mixprec_device ops_like, mixprec_device* device) {
  return Call({name, device}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(dtype, ToDType(default_dtype));
    MIXPREC_ASSIGN_OR_RETURN(like, ToDevice(ops_like, true));
    return Give(RegisterDeviceType(name, dtype, like), device);
  });
}

mixprec_status mixprec_policy_create(mixprec_policy** policy) {
  return Call({policy}, [&] { return Give(Policy(), policy); });
}

mixprec_status mixprec_policy_clone(const mixprec_policy* policy, mixprec_policy** copy) {
  return Call({policy, copy}, [&] { return Give(policy->value, copy); });
}

void mixprec_policy_destroy(mixprec_policy* policy) { delete policy; }

mixprec_status mixprec_policy_set(mixprec_policy* policy, const char* key, const char* value) {
  return Call({policy, key, value},
              [&] { return ApplySetting(policy->value, key, value, nullptr, kCaller); });
}

mixprec_status mixprec_policy_apply_file(mixprec_policy* policy, const char* path) {
  return Call({policy, path}, [&] { return ApplyFile(policy->value, path); });
}

mixprec_status mixprec_policy_apply_json(mixprec_policy* policy, const char* json, size_t size) {
  return Call({policy, json}, [&] { return ApplyJson(policy->value, {json, size}); });
}

mixprec_status mixprec_policy_apply_environment(mixprec_policy* policy) {
  return Call({policy}, [&] { return ApplyEnvironment(policy->value); });
}

mixprec_status mixprec_policy_to_json(const mixprec_policy* policy, char** json) {
  return Call({policy, json}, [&] { return Give(ToJson(policy->value), json); });
}

mixprec_status mixprec_policy_resolve(const mixprec_policy* policy, mixprec_backend backend,
                                      mixprec_op op, mixprec_precision* value, char** source) {
  return Call({policy, value, source}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ToNode(backend, op));
    const Resolution answer = policy->value.Resolve(node);
    MIXPREC_RETURN_IF_ERROR(Give(Describe(answer.source), source));
    return Give(answer.value, value);
  });
}

mixprec_status mixprec_policy_read_legacy(const mixprec_policy* policy, mixprec_legacy_flag flag,
                                          char** value) {
  return Call({policy, value}, [&] { return ReadFlagText(policy->value, flag, value); });
}

mixprec_status mixprec_policy_write_legacy(mixprec_policy* policy, mixprec_legacy_flag flag,
                                           const char* value) {
  return Call({policy, value}, [&] { return WriteFlagText(policy->value, flag, value); });
}

mixprec_status mixprec_policy_fingerprint(const mixprec_policy* policy, uint64_t* fingerprint) {
  return Call({policy, fingerprint},
              [&] { return Give(policy->value.Fingerprint(), fingerprint); });
}

mixprec_status mixprec_process_policy(mixprec_policy** copy) {
  return Call({copy}, [&] { return Give(ProcessPolicy(), copy); });
}

mixprec_status mixprec_set_process_policy(const mixprec_policy* policy) {
  return Call({policy}, [&] { return SetProcessPolicy(policy->value); });
}

mixprec_status mixprec_set(const char* key, const char* value) {
  return Call({key, value}, [&] {
    return UpdateProcessPolicy(
        [&](Policy& policy) { return ApplySetting(policy, key, value, nullptr, kCaller); });
  });
}

mixprec_status mixprec_apply_file(const char* path) {
  return Call({path}, [&] { return ApplyFile(path); });
}

mixprec_status mixprec_apply_environment() {
  return Call({}, [] { return ApplyEnvironment(); });
}

mixprec_status mixprec_write_legacy(mixprec_legacy_flag flag, const char* value) {
  return Call({value}, [&] {
    return UpdateProcessPolicy([&](Policy& policy) { return WriteFlagText(policy, flag, value); });
  });
}

mixprec_status mixprec_current_policy(mixprec_policy** capture) {
  return Call({capture}, [&] { return Give(CurrentPolicy(), capture); });
}

mixprec_status mixprec_read_legacy(mixprec_legacy_flag flag, char** value) {
  return Call({value}, [&] { return ReadFlagText(CurrentPolicy(), flag, value); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
