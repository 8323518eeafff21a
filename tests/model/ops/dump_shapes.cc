// Prints what shape inference finds, as JSON, for the scripts that judge it.
//   dump_shapes MODEL.onnx ['{"dims": {...}, "shapes": {...}, "bounds": {...}}']
#include <iostream>
#include <nlohmann/json.hpp>

#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/shapes.h"

namespace onnx_memopt {
namespace {

using Json = nlohmann::json;

Json Describe(const Model& model, const Shapes& shapes, ValueId id) {
  const ValueShape& shape = shapes[id];
  Json entry = {{"name", model[id].name},
                {"scope", model.ScopePath(model[id].scope)},
                {"type", static_cast<int>(shape.type)},
                {"exact", shape.IsExact()}};
  const auto list = [](const std::vector<Expr>& items) {
    Json json = Json::array();
    for (const Expr& e : items)
      json.push_back(e.IsNumber() ? Json(e.Number()) : Json(e.ToString()));
    return json;
  };
  if (shape.dims) entry["dims"] = list(*shape.dims);
  if (shape.elements) entry["elements"] = list(*shape.elements);
  if (shape.bytes) entry["bytes"] = *shape.bytes;
  if (!shape.bytes) entry["reason"] = shapes.WhyUnsized(model, id).text;
  return entry;
}

void Dump(const char* path, const Json& flags) {
  Assumptions assumptions;
  assumptions.dims = flags.value("dims", assumptions.dims);
  assumptions.shapes = flags.value("shapes", assumptions.shapes);
  assumptions.bounds = flags.value("bounds", assumptions.bounds);
  const Model model = LoadModel(path);
  const Shapes shapes = InferShapes(model, assumptions);
  Json values = Json::array();
  for (const ValueId id : model.values().ids()) values.push_back(Describe(model, shapes, id));
  std::cout << Json{{"values", values}, {"warnings", Collect(shapes.warnings, &Message::text)}}
            << '\n';
}

}  // namespace
}  // namespace onnx_memopt

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: dump_shapes MODEL.onnx [FLAGS_AS_JSON]");
  onnx_memopt::Dump(argv[1], nlohmann::json::parse(argc > 2 ? argv[2] : "{}"));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
