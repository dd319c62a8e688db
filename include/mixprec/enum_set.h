#ifndef MIXPREC_ENUM_SET_H_
#define MIXPREC_ENUM_SET_H_

#include <cstdint>
#include <initializer_list>

namespace mixprec {

// A constexpr set of enumerators whose numbers are below 64.
template <typename Enum>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(std::initializer_list<Enum> values) {
    for (Enum value : values) Insert(value);
  }

  constexpr void Insert(Enum value) { bits_ |= Bit(value); }
  constexpr void Erase(Enum value) { bits_ &= ~Bit(value); }
  [[nodiscard]] constexpr bool Contains(Enum value) const { return (bits_ & Bit(value)) != 0; }
  [[nodiscard]] constexpr bool empty() const { return bits_ == 0; }

  friend constexpr EnumSet operator|(EnumSet a, EnumSet b) {
    a.bits_ |= b.bits_;
    return a;
  }
  friend constexpr bool operator==(EnumSet a, EnumSet b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(EnumSet a, EnumSet b) { return !(a == b); }

 private:
  static constexpr std::uint64_t Bit(Enum value) {
    const auto number = static_cast<unsigned>(value);
    return number < 64 ? std::uint64_t{1} << number : 0;
  }

  std::uint64_t bits_ = 0;
};

}  // namespace mixprec

#endif  // MIXPREC_ENUM_SET_H_
