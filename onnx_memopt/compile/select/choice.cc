#include "onnx_memopt/compile/select/choice.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/report/exports/c_syntax.h"

namespace onnx_memopt::compile {
namespace {

std::string NameFor(std::string_view stem, std::string_view text) {
  return Format("{}_{:016x}", stem, XXH3_64bits(text.data(), text.size()));
}

template <typename Value>
std::vector<std::string> Spelt(std::span<const Value> values, const auto& spell) {
  return Collect(values, spell);
}

}  // namespace

bool Choice::AreAll(ElementType type) const {
  const auto is_it = [&](const Operand& operand) { return network[operand].type == type; };
  return is_it(layer.output) && std::ranges::all_of(layer.inputs, is_it);
}

std::string Choice::Requantization(int64_t gain) const {
  return Format("{{{}, {}, {}, {}, {:d}}}", layer.output.quantization.zero_point, gain, LowCode(),
                HighCode(), gain == 1 && LowCode() == INT8_MIN && HighCode() == INT8_MAX);
}

std::string Choice::DefineRows(std::string_view type, int64_t width,
                               std::span<const std::string> rows) {
  if (rows.empty()) return "NULL";
  std::string text(type);
  for (const std::string& row : rows) text.append(",").append(row);
  std::string name = NameFor("data", text);
  c::Table table(std::string(type), name);
  for (const std::string& row : rows) table.Add(row);
  kernel.definitions.push_back({name, "WEIGHTS " + table.Definition(), width * std::ssize(rows)});
  return name;
}

std::string Choice::DefineFloats(std::span<const float> numbers) {
  return DefineRows("float", 4, Spelt(numbers, [](float number) { return c::Literal(number); }));
}

std::string Choice::DefineIntegers(ElementType type, std::span<const int64_t> numbers) {
  return DefineRows(Format("{}_t", NameOf(type)), BitsOf(type) / 8,
                    Spelt(numbers, [](int64_t number) { return c::Literal(number); }));
}

std::string Choice::DefineWords(std::span<const uint32_t> words) {
  return DefineRows("uint32_t", 4,
                    Spelt(words, [](uint32_t word) { return Format("0x{:08x}", word); }));
}

void Choice::Use(KernelEntry entry, std::string_view settings_type, const std::string& fields) {
  kernel.entry = std::move(entry);
  const std::string name = NameFor(settings_type, fields);
  kernel.definitions.push_back(
      {name, Format("static const {} {} = {{{}}};\n\n", settings_type, name, fields)});
  kernel.settings = "&" + name;
}

int64_t GainFor(double steps) {
  int64_t gain = 1;
  while (steps * 0x1p32 >= double{INT32_MAX - 1} * gain && gain < INT32_MAX) gain *= 2;
  return gain;
}

}  // namespace onnx_memopt::compile
