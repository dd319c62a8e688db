// One policy for the process. This host does not link mixprec; only its plugins do.
#include <dlfcn.h>

#include <future>

#include "catch.h"
#include "mixprec/c_api.h"

namespace {

void* Open(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  INFO((plugin == nullptr ? dlerror() : ""));  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(plugin != nullptr);
  return plugin;
}

int Call(void* plugin, const char* name) {
  return reinterpret_cast<int (*)()>(dlsym(plugin, name))();
}

TEST_CASE("plugins share settings and scopes, which outlive the plugin that made them") {
  void* first = Open(MIXPREC_FIRST_PLUGIN);
  void* second = Open(MIXPREC_SECOND_PLUGIN);
  CHECK(Call(first, "ConvAtLoad") == MIXPREC_PRECISION_TF32);
  CHECK(Call(second, "Matmul") == MIXPREC_PRECISION_IEEE);
  REQUIRE(Call(first, "SetTf32") == 1);
  CHECK(Call(second, "Matmul") == MIXPREC_PRECISION_TF32);

  REQUIRE(Call(second, "EnterBf16x3") == 1);
  CHECK(Call(first, "Matmul") == MIXPREC_PRECISION_BF16X3);
  CHECK(std::async(std::launch::async, Call, first, "Matmul").get() == MIXPREC_PRECISION_TF32);
  Call(second, "Leave");
  CHECK(Call(first, "Matmul") == MIXPREC_PRECISION_TF32);

  REQUIRE(dlclose(first) == 0);
  REQUIRE(dlclose(second) == 0);
  REQUIRE(dlopen(MIXPREC_FIRST_PLUGIN, RTLD_NOW | RTLD_NOLOAD) == nullptr);
  second = Open(MIXPREC_SECOND_PLUGIN);  // Left open, so its destructor runs at exit.
  CHECK(Call(second, "Matmul") == MIXPREC_PRECISION_TF32);
  CHECK(Call(second, "ExplainsItself") == 1);
}

}  // namespace
