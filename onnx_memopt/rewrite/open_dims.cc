#include "onnx_memopt/rewrite/open_dims.h"

#include <algorithm>

#include "onnx_memopt/error.h"
#include "onnx_memopt/shapes/binding.h"

namespace onnx_memopt::rewrite {
namespace {

DimSet Bit(size_t index) { return DimSet{1} << std::min<size_t>(index, 63); }

// A window may not fit a tiny input, so over the widest ranges its result is a symbol of its own.
// Ranges that stay clear of tiny sizes tell which dimensions that symbol comes from.
void TraceUnknownSizes(const Model& model, const Assumptions& larger, Shapes& shapes) {
  const int64_t known = shapes.ranged.symbols();
  std::optional<Shapes> traced;
  for (const ValueId value : model.values().ids()) {
    std::optional<Dims>& dims = shapes.values[value].dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if ((*dims)[axis].HasOnlySymbolsBelow(known)) continue;
      if (!traced) traced = InferShapes(model, larger);
      const std::optional<Dims>& other = (*traced)[value].dims;
      if (other && other->size() == dims->size() && !(*other)[axis].IsNumber() &&
          (*other)[axis].HasOnlySymbolsBelow(known)) {
        (*dims)[axis] = (*other)[axis];
      }
    }
  }
}

}  // namespace

OpenDims::OpenDims(const Model& model, const Assumptions& given)
    : given_(Binding(model, given).assumptions()) {
  Assumptions open = given_;
  for (const auto& [name, size] : std::exchange(open.dims, {})) {
    open.ranges[name] = {.low = std::min<int64_t>(size, 1),
                         .high = std::max(size, DimRange::kOpenEnd),
                         .open = true};
  }
  for (const auto& [name, range] : open.ranges) {
    if (open.relations.contains(name)) continue;
    if (given_.ranges.contains(name)) ranged_ |= Bit(names_.size());
    names_.push_back(name);
  }
  if (!any()) return;
  try {
    Shapes shapes = InferShapes(model, open);
    for (const auto& [name, size] : given_.dims) open.ranges[name].low = (size + 1) / 2;
    TraceUnknownSizes(model, open, shapes);
    open_ = std::make_shared<Shapes>(std::move(shapes));
  } catch (const Error&) {
    return;  // Every rewrite will fix every dimension.
  }
  for (const ValueId input : model[kMainScope].inputs) {
    for (const Expr& size : (*open_)[input].dims.value_or(Dims()))
      input_axes_.push_back(Behind(size));
  }
}

Expr OpenDims::Axis(ValueId value, int32_t axis) const {
  if (open_ != nullptr) {
    const std::optional<Dims>& dims = (*open_)[value].dims;
    if (dims && axis < std::ssize(*dims)) return (*dims)[axis];
  }
  // Equal to no other axis, and behind it is everything.
  return Expr::Symbol(((int64_t{value.index()} + 1) << 32) + axis, "?", {.low = 0});
}

DimSet OpenDims::Behind(const Expr& size) const {
  if (size.IsNumber()) return 0;
  DimSet dims = 0;
  for (const int64_t symbol : size.Symbols()) {
    dims |= symbol < std::ssize(names_) ? Bit(symbol) : ~DimSet{0};
  }
  return dims;
}

DimSet OpenDims::BehindElements(ValueId value) const {
  if (!any()) return 0;
  if (open_ == nullptr || !(*open_)[value].elements) return ~DimSet{0};
  DimSet dims = 0;
  for (const Expr& element : *(*open_)[value].elements) dims |= Behind(element);
  return dims;
}

DimSet OpenDims::Closure(DimSet dims) const {
  for (DimSet before = 0; before != dims;) {
    before = dims;
    for (const DimSet axis : input_axes_) dims |= (axis & dims) != 0 ? axis : 0;
  }
  return dims;
}

Assumptions OpenDims::AssumptionsWithout(DimSet fixed) const {
  Assumptions rest = given_;
  for (const std::string& name : Names(fixed)) rest.dims.erase(name);
  return rest;
}

std::vector<std::string> OpenDims::Names(DimSet dims) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < names_.size(); ++i) {
    if ((dims & Bit(i)) != 0) names.push_back(names_[i]);
  }
  return names;
}

}  // namespace onnx_memopt::rewrite
