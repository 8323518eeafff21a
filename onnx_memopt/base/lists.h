#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace onnx_memopt {

// A vector of what `project` gives for each item, in order. C++23 has ranges::to for this.
template <typename Items, typename Project>
auto Collect(const Items& items, Project project) {
  std::vector<std::decay_t<std::invoke_result_t<Project&, decltype(*std::begin(items))>>> results;
  if constexpr (requires { items.size(); }) results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(project, item));
  return results;
}

template <typename T>
void SortAndDropRepeats(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace onnx_memopt
