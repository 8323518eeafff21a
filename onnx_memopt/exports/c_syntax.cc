#include "onnx_memopt/exports/c_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace onnx_memopt::c {
namespace {

constexpr size_t kLineLength = 100;

}  // namespace

// Octal escapes end after three digits, unlike hexadecimal ones. A `?` could start a trigraph.
std::string Literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?') {
      literal += fmt::format("\\{:03o}", c);
    } else {
      literal += static_cast<char>(c);
    }
  }
  return literal + '"';
}

std::string Literal(int64_t number) {
  return number == INT64_MIN ? "INT64_MIN" : fmt::to_string(number);
}

std::string Literal(float number) {
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:.8e}f", number);
}

void Table::Add(std::string_view row) {
  if (size_++ == 0 || row.starts_with('{') ||
      rows_.size() - line_start_ + row.size() >= kLineLength) {
    line_start_ = rows_.size();
    rows_ += "\n ";
  }
  rows_.append(" ").append(row).append(",");
}

std::string Table::From(size_t first) const {
  if (first >= size_) return "NULL";
  return first == 0 ? name_ : fmt::format("{} + {}", name_, first);
}

std::string Table::Definition() const {
  return size_ == 0 ? "" : fmt::format("static {} const {}[] = {{{}\n}};\n\n", type_, name_, rows_);
}

Data DataOf(const runtime::Array& array, std::string_view name) {
  using enum ElementType;
  const bool is_complex = array.type == kComplex64 || array.type == kComplex128;
  Data data{.width = std::max(BitsOf(array.type) / (is_complex ? 16 : 8), 1)};
  const size_t count = array.bytes.size() / data.width;
  const size_t per_line = kLineLength / (2 * data.width + 4);
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &array.bytes[i * data.width], data.width);
    fmt::format_to(std::back_inserter(data.initializer), "{}0x{:0{}x},",
                   i % per_line == 0 ? "\n  " : " ", bits, 2 * data.width);
  }
  data.initializer = "{" + data.initializer + "\n}";
  if (runtime::IsFloatingPoint(array.type) && data.width >= 4) {
    // In a union, so that a kernel may read the bits as numbers.
    data.declaration =
        fmt::format("union {{ uint{}_t bits[{}]; {} values[{}]; }} {}", 8 * data.width, count,
                    data.width == 4 ? "float" : "double", count, name);
    data.initializer = "{" + data.initializer + "}";
  } else {
    data.declaration = fmt::format("uint{}_t {}[{}]", 8 * data.width, name, count);
  }
  return data;
}

}  // namespace onnx_memopt::c
