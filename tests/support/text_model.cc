#include "tests/support/text_model.h"

#include <onnx/defs/parser.h>

#include <stdexcept>

namespace onnx_memopt {

Model ModelFromText(std::string_view text) {
  const bool has_header = text[text.find_first_not_of(" \n")] == '<';
  std::string whole =
      has_header ? "" : R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>)";
  whole += text;
  auto proto = std::make_shared<onnx::ModelProto>();
  const auto status = onnx::OnnxParser::Parse(*proto, whole.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return {std::move(proto), "test.onnx"};
}

}  // namespace onnx_memopt
