#pragma once

#include <algorithm>

namespace onnx_memopt {

// std::erase_if for a repeated field. Protobuf 6 has none of its own.
template <typename Field, typename Predicate>
void EraseIf(Field& field, Predicate is_unwanted) {
  field.erase(std::remove_if(field.begin(), field.end(), is_unwanted), field.end());
}

}  // namespace onnx_memopt
