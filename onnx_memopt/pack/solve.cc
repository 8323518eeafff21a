#include "onnx_memopt/pack/solve.h"

#include <algorithm>

#include "onnx_memopt/pack/first_fit.h"
#include "onnx_memopt/pack/instance.h"

namespace onnx_memopt::pack {
namespace {

int64_t PeakLoad(const Instance& instance) {
  return instance.sections == 0 ? 0 : std::ranges::max(SectionLoads(instance));
}

}  // namespace

Solution Solve(const Problem& problem, const Options& /*options*/) {
  const Translation translation = Translate(problem);
  const Instance& instance = translation.instance;
  int64_t steps = 0;
  const Packing packing = FirstFit(instance, LargestFirst(instance), steps);
  Solution solution{BufferOffsets(problem, translation, packing), packing.height,
                    PeakLoad(instance), Outcome::kBestFound};
  if (problem.capacity && solution.lower_bound > *problem.capacity) {
    solution.outcome = Outcome::kImpossible;
  } else if (solution.height == solution.lower_bound) {
    solution.outcome = Outcome::kLeast;
  } else if (problem.capacity && solution.height <= *problem.capacity) {
    solution.outcome = Outcome::kFits;
  }
  return solution;
}

int64_t LivePeak(const Problem& problem) { return PeakLoad(Translate(problem).instance); }

}  // namespace onnx_memopt::pack
