#include "onnx_memopt/run/session/chains.h"

#include <ranges>
#include <set>

namespace onnx_memopt::session {
namespace {

constexpr size_t kLeastSteps = 24;
// A kernel that holds weights serves one node, so its code and data are cold in each call.
constexpr size_t kLeastStepsWithPacking = 8;
constexpr int64_t kMostPackingBytes = 12 << 20;
constexpr int64_t kMostBytesPerStep = 128 << 10;
constexpr int64_t kMostBytes = 32 << 20;

int64_t BytesOfResults(const Step& step) {
  int64_t bytes = 0;
  for (const Result& result : step.results) {
    bytes += runtime::Pool::Footprint(
        BytesOf(result.type, runtime::ElementCount(SpanOf(result.dims.longest))));
  }
  return bytes;
}

bool MayJoin(const Step& step) {
  // To a Reshape, a size of 0 means something else.
  const auto is_plain = [](const Result& result) {
    return BitsOf(result.type) >= 8 && std::ranges::count(result.dims.longest, 0) == 0;
  };
  return (step.kind == Step::Kind::kView
              ? step.keeps_type
              : step.kind == Step::Kind::kKernel && step.kernel->may_be_chained()) &&
         std::ranges::all_of(step.results, is_plain) &&
         std::ranges::all_of(step.weights, &WeightUse::keeps);
}

class ChainFormer {
 public:
  ChainFormer(Phase& phase, KernelCache& kernels) : phase_(phase), kernels_(kernels) {}

  // Nothing unless the steps are worth it. Otherwise they are moved into the chain.
  std::optional<Step> Form(std::span<Step> steps) {
    // ONNX Runtime chooses the order, so all the results may be live at once.
    int64_t bytes = 0;
    for (const Step& step : steps) bytes += BytesOfResults(step) + step.scratch;
    int64_t packing = 0;
    for (const Step& step : steps) packing += step.packing_bytes;
    if (steps.size() < (packing > 0 ? kLeastStepsWithPacking : kLeastSteps) ||
        bytes > std::min(kMostBytes, kMostBytesPerStep * std::ssize(steps)))
      return std::nullopt;
    Step chain{.kind = Step::Kind::kChain, .scratch = bytes, .packing_bytes = packing};
    const ChainRequest request = Wire(steps, chain);
    chain.kernel = chain.results.empty() ? nullptr : kernels_.For(request);
    if (chain.kernel == nullptr) return std::nullopt;
    chain.parted = std::make_unique<Step::Parted>();
    std::ranges::move(steps, std::back_inserter(chain.parted->body));
    return chain;
  }

 private:
  ChainRequest Wire(std::span<const Step> steps, Step& chain) {
    ChainRequest request;
    std::map<Register, int32_t> numbers;
    int32_t count = 0;
    const auto feed = [&](Register from, ElementType type) {
      chain.inputs.push_back(from);
      request.inputs.emplace_back(count, type);
      return count++;
    };
    std::set<Register> dying;
    for (const Step& step : steps) dying.insert(step.dying.begin(), step.dying.end());
    for (const Step& step : steps) {
      ChainRequest::Link& link = request.links.emplace_back(ChainRequest::Link{step.kernel});
      const bool is_view = step.kind == Step::Kind::kView;
      for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
        const Register input = step.inputs[slot];
        if (!numbers.contains(input))
          numbers[input] =
              feed(input, is_view ? step.results[0].type : step.kernel->input_types()[slot]);
        link.tensors.push_back(numbers[input]);
      }
      if (is_view)
        link.tensors.push_back(feed(ShapeRegister(step.results[0].dims), ElementType::kInt64));
      for (const Result& result : step.results) {
        link.tensors.push_back(numbers[result.to] = count++);
        if (dying.erase(result.to) > 0) continue;
        request.outputs.push_back(link.tensors.back());
        chain.results.push_back(result);
      }
    }
    chain.dying.assign(dying.begin(), dying.end());
    return request;
  }

  // Shapes are fed, so that one chain serves them all.
  Register ShapeRegister(const Growing& dims) {
    const auto [entry, is_new] = shapes_.try_emplace(dims, phase_.registers.size());
    if (is_new) {
      const Extents rank = {std::ssize(dims.longest)};
      phase_.registers.push_back(Filled(ElementType::kInt64, rank, dims.longest));
      if (!dims.slopes.empty())
        phase_.growing_constants.push_back({entry->second, ElementType::kInt64, rank, dims});
      phase_.own_bytes += kBytesPerConstant;
    }
    return entry->second;
  }

  Phase& phase_;
  KernelCache& kernels_;
  std::map<Growing, Register> shapes_;
};

}  // namespace

void FormChains(Phase& phase, KernelCache& kernels, bool with_packing) {
  ChainFormer former(phase, kernels);
  std::vector<Step> steps = std::exchange(phase.steps, {});
  for (auto begin = steps.begin(); begin != steps.end();) {
    int64_t room = with_packing ? kMostPackingBytes : 0;
    auto end = begin;
    while (end != steps.end() && MayJoin(*end) && (room -= end->packing_bytes) >= 0) ++end;
    end = std::max(end, begin + 1);
    if (std::optional<Step> chain = former.Form({begin, end})) {
      phase.steps.push_back(std::move(*chain));
    } else {
      std::move(begin, end, std::back_inserter(phase.steps));
    }
    begin = end;
  }
}

}  // namespace onnx_memopt::session
