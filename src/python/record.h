// Binding a C++ struct as a record that cannot be changed.
#ifndef MIXPREC_SRC_PYTHON_RECORD_H_
#define MIXPREC_SRC_PYTHON_RECORD_H_

#include <type_traits>

#include "python/by_name.h"

namespace mixprec::python {

// Makes a class print, compare, unpack and pickle by the names in `fields`, as a named tuple does.
void ActAsRecord(nb::handle type, const nb::list& fields);

template <typename T>
class Record : public nb::class_<T> {
 public:
  Record(nb::module_& m, const char* name, const char* doc) : nb::class_<T>(m, name, doc) {
    ActAsRecord(*this, fields_);
  }

  // `read` is a member, or a function of the struct.
  template <typename Read>
  Record& Field(const char* name, Read read, const char* doc = "") {
    fields_.append(name);
    if constexpr (std::is_member_object_pointer_v<Read>) {
      this->def_ro(name, read, doc);
    } else {
      this->def_prop_ro(name, read, doc);
    }
    return *this;
  }

 private:
  nb::list fields_;
};

}  // namespace mixprec::python

#endif  // MIXPREC_SRC_PYTHON_RECORD_H_
