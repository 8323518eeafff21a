#pragma once

#include <functional>
#include <string_view>

#include "onnx_memopt/run/interpreter/interpreter.h"

namespace onnx_memopt::runtime {

// Prints a line after each operator: what the plan has live, and what the process really uses.
class MemoryLog : public Observer {
 public:
  MemoryLog(Interpreter& interpreter, std::function<void(std::string_view)> print);

  void Began() override;
  void BeforeStep(const Step& step) override;
  void Wrote(ValueId value, NodeId node, bool moved) override;
  void AfterStep(const Step& step) override;
  void Released(ValueId value) override;
  void Ended() override;

 private:
  void MarkLive(ValueId value);

  const Interpreter& interpreter_;
  std::function<void(std::string_view)> print_;
  LiveBytes live_;
  int64_t heap_before_ = 0;
  int64_t most_live_ = 0;
  int64_t most_scratch_ = 0;
};

}  // namespace onnx_memopt::runtime
