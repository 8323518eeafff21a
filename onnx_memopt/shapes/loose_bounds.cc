#include "onnx_memopt/shapes/loose_bounds.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/io/constants.h"
#include "onnx_memopt/shapes/binding.h"

namespace onnx_memopt {
namespace {

constexpr int64_t kLooseRatio = 16;
constexpr int64_t kLeastLooseBytes = int64_t{16} << 20;

// The axis with the highest bound among those that depend on the data.
std::optional<size_t> WidestDataAxis(const ValueShape& shape, int64_t first_data_symbol) {
  std::optional<size_t> widest;
  for (size_t axis = 0; shape.dims && axis < shape.dims->size(); ++axis) {
    const Expr& dim = (*shape.dims)[axis];
    if (dim.IsNumber() || dim.Symbols().back() < first_data_symbol) continue;
    if (!widest || dim.Range().high > (*shape.dims)[*widest].Range().high) widest = axis;
  }
  return widest;
}

// The first tensor and axis whose size has this symbol: a bound there flows to all the others.
std::string OriginOf(const Model& model, const Shapes& shapes, int64_t symbol) {
  for (const ValueId id : model.values().ids()) {
    const std::optional<Dims>& dims = shapes[id].dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if (std::ranges::count((*dims)[axis].Symbols(), symbol) > 0)
        return AxisName(model[id].name, axis);
    }
  }
  return "";
}

}  // namespace

void WarnOfLooseBound(const Model& model, int64_t first_data_symbol, Shapes& shapes) {
  int64_t known = kLeastLooseBytes / kLooseRatio;
  int64_t bounded = 0;
  ValueId loosest;
  int64_t symbol = 0;
  for (const ValueId id : model.values().ids()) {
    const ValueShape& shape = shapes[id];
    const int64_t bytes = shape.bytes.value_or(0);
    if (bytes <= known || !shape.dims || IsWeight(model, id)) continue;
    const std::optional<size_t> axis = WidestDataAxis(shape, first_data_symbol);
    if (!axis) {
      known = bytes;
    } else if (bytes > bounded) {
      bounded = bytes;
      loosest = id;
      const std::vector<int64_t> symbols = (*shape.dims)[*axis].Symbols();
      symbol = *std::ranges::lower_bound(symbols, first_data_symbol);
    }
  }
  if (bounded / kLooseRatio <= known) return;
  const std::string origin = OriginOf(model, shapes, symbol);
  if (shapes.assumptions.bounds.contains(origin)) return;
  shapes.warnings.push_back(
      Format("{} is planned at its worst case of {}, far above every known size; if real runs "
             "stay below that, add --bound {}",
             Quoted(model[loosest].name), HumanBytes(bounded), ShellWord(origin + "=N")));
}

}  // namespace onnx_memopt
