#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace onnx_memopt {

// An integer expression over symbols that each have a range: a dimension left open, or a size that
// depends on the data. A plain number is the common case and allocates nothing. Arithmetic is
// checked, and throws Overflow.
class Expr {
 public:
  Expr(int64_t number = 0) : number_(number) {}  // Implicit, so that numbers mix in.

  bool IsNumber() const { return terms_ == nullptr; }
  // Only if IsNumber().
  int64_t Number() const { return number_; }
  // Proven for every value of the symbols; nothing if unbounded.
  std::optional<int64_t> UpperBound() const;
  std::string ToString() const;

  // True only if proven for every value of the symbols; so `a != b` means "not proven equal".
  friend bool operator==(const Expr& a, const Expr& b);
  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);

 private:
  struct Terms;

  int64_t number_;
  std::shared_ptr<const Terms> terms_;
};

}  // namespace onnx_memopt
