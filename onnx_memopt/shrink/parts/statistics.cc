#include "onnx_memopt/shrink/parts/statistics.h"

#include <numeric>

namespace onnx_memopt::parts {
namespace {

using rewrite::Attribute;
using rewrite::RuleFor;

class StatisticsWriter {
 public:
  StatisticsWriter(Work& work, OpOrder& order) : work_(work), net_(work.net), order_(order) {}

  // The moments are taken in doubles, so their difference loses nothing that a float holds. The
  // rest follows ONNX Runtime's kernel: y = x * gain + shift.
  void InstanceNormalization(const rewrite::Op& op) {
    const TensorId x = op.inputs[0];
    Extents axes(net_[x].rank() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    const TensorId wide = Cast(x, ElementType::kDouble);
    const TensorId mean = Reduce("ReduceMean", wide, axes);
    const TensorId squares = Reduce("ReduceMean", Combine("Mul", wide, wide), axes);
    const TensorId epsilon = NewTensor({}, ElementType::kDouble);
    net_.tensors[epsilon].role = Role::kWeight;
    net_.tensors[epsilon].bytes = 0;
    work_.numbers.emplace_back(epsilon, op.node->Float("epsilon", 1e-5F));
    const TensorId variance = Combine("Sub", squares, Combine("Mul", mean, mean));
    const TensorId padded = Combine("Add", Apply("Abs", variance), epsilon);
    const auto per_channel = [&](TensorId list) {
      Extents dims(net_[x].rank() - 1, 1);
      dims[0] = net_[x].dims[1];
      return View(Cast(list, ElementType::kDouble), dims);
    };
    const TensorId gain =
        Combine("Mul", Apply("Reciprocal", Apply("Sqrt", padded)), per_channel(op.inputs[1]));
    const TensorId shift =
        Combine("Add", Apply("Neg", Combine("Mul", mean, gain)), per_channel(op.inputs[2]));
    const TensorId narrow_gain = Cast(gain, ElementType::kFloat);
    const TensorId narrow_shift = Cast(shift, ElementType::kFloat);
    Emit("Add", Slicing::kElementwise, {Combine("Mul", x, narrow_gain), narrow_shift},
         op.outputs[0], 1);
  }

  // The scale and the zero point follow from the extremes alone, so the operator itself is run on
  // just those two.
  void DynamicQuantization(const rewrite::Op& op) {
    const TensorId x = op.inputs[0];
    Extents axes(net_[x].rank());
    std::iota(axes.begin(), axes.end(), 0);
    const TensorId least = View(Reduce("ReduceMin", x, axes), {1});
    const TensorId most = View(Reduce("ReduceMax", x, axes), {1});
    rewrite::Op on_extremes = op;
    on_extremes.inputs[0] = Emit("Concat", Slicing::kConcat, {least, most},
                                 NewTensor({2}, ElementType::kFloat), 0, {{"axis", {0}, false}});
    on_extremes.outputs[0] = NewTensor({2}, ElementType::kUint8);
    order_.push_back(work_.Add(std::move(on_extremes)));
    Emit("QuantizeLinear", Slicing::kQuantization, {x, op.outputs[1], op.outputs[2]}, op.outputs[0],
         0);
  }

 private:
  TensorId NewTensor(Extents dims, ElementType type) {
    NetTensor tensor{.dims = std::move(dims), .type = type};
    tensor.bytes = work_.footprint_of(tensor);
    return net_.tensors.Add(std::move(tensor));
  }

  TensorId Emit(std::string_view type, Slicing slicing, Few<TensorId> inputs, TensorId output,
                uint8_t overwrites, std::vector<Attribute> attributes = {}) {
    order_.push_back(work_.Add({.type = type,
                                .rule = RuleFor(slicing),
                                .inputs = std::move(inputs),
                                .outputs = {output},
                                .changes = std::move(attributes),
                                .overwrites = overwrites,
                                .is_view = slicing == Slicing::kReshape}));
    return output;
  }

  TensorId Like(TensorId tensor) { return NewTensor(net_[tensor].dims, net_[tensor].type); }
  TensorId Apply(std::string_view type, TensorId x) {
    return Emit(type, Slicing::kElementwise, {x}, Like(x), 1);
  }
  // The first operand has the shape of the result.
  TensorId Combine(std::string_view type, TensorId a, TensorId b) {
    return Emit(type, Slicing::kElementwise, {a, b}, Like(a), 1);
  }
  TensorId Cast(TensorId x, ElementType type) {
    return Emit("Cast", Slicing::kCopy, {x}, NewTensor(net_[x].dims, type), 0,
                {{"to", {static_cast<int64_t>(type)}, false}});
  }
  TensorId View(TensorId x, Extents dims) {
    return Emit("Reshape", Slicing::kReshape, {x}, NewTensor(std::move(dims), net_[x].type), 0);
  }
  TensorId Reduce(std::string_view type, TensorId x, const Extents& axes) {
    Extents dims = net_[x].dims;
    for (const int64_t axis : axes) dims[axis] = 1;
    return Emit(type, Slicing::kReduction, {x}, NewTensor(dims, net_[x].type), 0, {{"axes", axes}});
  }

  Work& work_;
  Net& net_;
  OpOrder& order_;
};

}  // namespace

bool SeparateStatistics(Work& work, OpOrder& order, int64_t room) {
  const Profile profile = ProfileOf(work, order);
  OpOrder rewritten;
  StatisticsWriter writer(work, rewritten);
  for (size_t position = 0; position < order.size(); ++position) {
    const rewrite::Op op = work.net[order[position]];
    const auto is = [&](std::string_view type, int32_t least_rank) {
      return profile.during[position] > room && !work[order[position]].grows &&
             op.node != nullptr && op.node->Is(type) &&
             work.net[op.inputs[0]].type == ElementType::kFloat &&
             work.net[op.inputs[0]].rank() >= least_rank && work.net[op.inputs[0]].Elements() > 2;
    };
    if (is("InstanceNormalization", 3)) {
      writer.InstanceNormalization(op);
    } else if (is("DynamicQuantizeLinear", 1) && op.outputs.size() == 3 && op.outputs[1]) {
      writer.DynamicQuantization(op);
    } else {
      rewritten.push_back(order[position]);
    }
  }
  return std::exchange(order, rewritten).size() != rewritten.size();
}

}  // namespace onnx_memopt::parts
