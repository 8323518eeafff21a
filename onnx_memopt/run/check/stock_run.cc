#include "onnx_memopt/run/check/stock_run.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/ort/interface/ort_session.h"
#include "onnx_memopt/ort/interface/session_model.h"

namespace onnx_memopt::runtime {
namespace {

// The second run allocates otherwise than the first.
constexpr int kMeasuredRuns = 3;

}  // namespace

StockRun MeasureStockRun(const Model& model, const Feeds& feeds) {
  std::vector<std::string> names;
  std::vector<ValueRef> inputs;
  for (const ValueId input : model[kMainScope].inputs) {
    const auto feed = feeds.find(std::string(model[input].name));
    if (feed == feeds.end()) continue;
    names.push_back(feed->first);
    inputs.push_back(ValueRef::OfFeed(feed->second, model[input].declared));
  }
  onnx::ModelProto proto = model.proto();
  const SessionOptions options{.optimize = true, .data_folder = FollowLinkedWeights(model, proto)};
  const std::string serialized = proto.SerializeAsString();

  double start = ProcessorSeconds();
  const Session session(serialized, names, model.NamesOf(model[kMainScope].outputs), options);
  StockRun measured{.load_seconds = ProcessorSeconds() - start};
  TrimHeap();
  const int64_t loaded = ResidentBytes();
  for (int run = 0; run < kMeasuredRuns; ++run) {
    start = ProcessorSeconds();
    const std::vector<ValueRef> outputs = session.Run(inputs);
    const double seconds = ProcessorSeconds() - start;
    measured.run_seconds = run == 0 ? seconds : std::min(measured.run_seconds, seconds);
    measured.run_bytes = std::max(measured.run_bytes, ResidentBytes() - loaded);
  }
  return measured;
}

}  // namespace onnx_memopt::runtime
