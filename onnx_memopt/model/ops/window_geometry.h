#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/shapes/expr.h"

namespace onnx_memopt {

// For an operator outside the standard: whether its images have their spatial axes from axis 1 on.
bool HasChannelsLast(std::string_view op_type, const auto& node) {
  return op_type.starts_with("Nhwc") || node.Int("channels_last", 0) != 0;
}

// The strides, dilations and pads of a convolution or a pool, by spatial axis.
class WindowGeometry {
 public:
  // `node` is a Node, or anything else with its Ints and String. Throws Error on a bad attribute.
  WindowGeometry(const auto& node, size_t axes)
      : axes_(axes),
        strides_(List(node, "strides", axes, 1)),
        dilations_(List(node, "dilations", axes, 1)),
        auto_pad_(node.String("auto_pad", "NOTSET")),
        pads_(List(node, "pads", 2 * axes, Interval::kNoLow)) {}

  int64_t Stride(size_t axis) const { return strides_.empty() ? 1 : strides_[axis]; }
  // The stretch of input that one window covers.
  Expr Reach(size_t axis, const Expr& kernel) const {
    return dilations_.empty() ? kernel : (kernel - 1) * dilations_[axis] + 1;
  }

  // These three are 0 if the padding is automatic.
  int64_t PadBefore(size_t axis) const { return HasPads() ? pads_[axis] : 0; }
  int64_t PadAfter(size_t axis) const { return HasPads() ? pads_[axis + axes_] : 0; }
  Expr Padding(size_t axis) const { return Expr(PadBefore(axis)) + PadAfter(axis); }

  bool PadsAutomatically() const { return KeepsSize() || auto_pad_ == "VALID"; }
  bool KeepsSize() const { return auto_pad_.starts_with("SAME"); }
  // With KeepsSize: how much of the `total` padding of an axis comes first.
  int64_t ShareBefore(int64_t total) const {
    return (total + (auto_pad_ == "SAME_LOWER" ? 1 : 0)) / 2;
  }

  // With KeepsSize: the padding before and after an axis of `size` that gives `positions` windows.
  // Nothing if a stride leaves two or more elements unread at the end. ONNX Runtime then pads by
  // less than nothing, and other runtimes by nothing.
  std::optional<std::pair<int64_t, int64_t>> SamePads(size_t axis, int64_t reach, int64_t size,
                                                      int64_t positions) const {
    const int64_t needed = (positions - 1) * Stride(axis) + reach - size;
    if (needed < -1) return std::nullopt;
    const int64_t total = std::max<int64_t>(needed, 0);
    return {{ShareBefore(total), total - ShareBefore(total)}};
  }

  // A list attribute that is absent, or has `size` numbers of at least `least`.
  static std::span<const int64_t> List(const auto& node, const char* name, size_t size,
                                       int64_t least) {
    const std::span<const int64_t> list = node.Ints(name);
    if (!list.empty() && list.size() < size) Fail("its {} needs {} numbers", name, size);
    if (std::ranges::any_of(list, [&](int64_t number) { return number < least; })) {
      Fail("its {} must be at least {}", name, least);
    }
    return list;
  }

 private:
  bool HasPads() const { return !pads_.empty() && !PadsAutomatically(); }

  size_t axes_;
  std::span<const int64_t> strides_;
  std::span<const int64_t> dilations_;
  std::string_view auto_pad_;
  std::span<const int64_t> pads_;
};

}  // namespace onnx_memopt
