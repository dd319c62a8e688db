// Optional: needs oneDNN 2.6 or later.
#ifndef MIXPREC_ADAPTERS_ONEDNN_H_
#define MIXPREC_ADAPTERS_ONEDNN_H_

#include <oneapi/dnnl/dnnl.hpp>

#include "mixprec/translate.h"

namespace mixprec {

// Gives `attributes` the math mode for `answer`, in the terms of the oneDNN that is loaded.
inline Translation<dnnl::fpmath_mode> ApplyToOneDnn(Precision answer,
                                                    dnnl::primitive_attr& attributes) {
  const auto [number, exact] = ToOneDnn(answer, dnnl_version()->major, dnnl_version()->minor);
  const auto mode = static_cast<dnnl::fpmath_mode>(number);
  attributes.set_fpmath_mode(mode);
  return {mode, exact};
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_ONEDNN_H_
