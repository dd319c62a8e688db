// The contiguous NumPy arrays that the Python side hands to the numerics.
#ifndef MIXPREC_PYTHON_ARRAYS_H_
#define MIXPREC_PYTHON_ARRAYS_H_

#include <nanobind/ndarray.h>

#include "mixprec/numerics/matmul.h"
#include "python/binding.h"

namespace mixprec::python {

template <typename T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <typename T>
absl::Span<T> SpanOf(const Array<T>& array) {
  return {array.data(), array.size()};
}

template <typename T>
MatrixView<T> MatrixOf(const Array<const T>& array) {
  return {SpanOf(array), array.shape(0), array.shape(1)};
}

}  // namespace mixprec::python

#endif  // MIXPREC_PYTHON_ARRAYS_H_
