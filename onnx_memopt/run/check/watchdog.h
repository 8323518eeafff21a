#pragma once

#include <string_view>

#include "onnx_memopt/run/interpreter/interpreter.h"

namespace onnx_memopt::runtime {

// Makes a run as hostile as its plan allows, and throws CheckFailed at the first sign of harm:
//  - dead bytes and scratch are poisoned;
//  - a tensor is hashed when it is written, and again whenever it is read;
//  - a node whose output shares bytes with its inputs is first run on fresh memory, to compare;
//  - the guard bytes round each block must stay as they are.
class Watchdog : public Observer {
 public:
  explicit Watchdog(Interpreter& interpreter);

  void Began() override;
  void BeforeStep(const Step& step) override;
  void Reads(ValueId value, NodeId node) override;
  void Wrote(ValueId value, NodeId node, bool moved) override;
  void AfterStep(const Step& step) override;
  void Released(ValueId value) override;
  void Ended() override;

  // Whether a planned value had other bytes than these when it was last made.
  bool Differed(ValueId value, std::string_view bytes) const;

 private:
  struct Write {
    int64_t time = 0;
    Bytes bytes;
    NodeId node;
    ValueId value;  // None for scratch.
    bool moved = true;
    uint64_t hash_as_made = 0;
    uint64_t hash = 0;  // Other terms may have been added since.
  };

  bool IsTerm(ValueId value) const;
  ValueId SharerOf(const Step& step, ValueId output) const;
  void ProbeFusedKernel(const Step& step);
  void UseScratch(const Step& step);
  std::string Culprit(const Write& victim) const;

  Interpreter& interpreter_;
  const Model& model_;
  const Slots& slots_;
  LiveBytes live_;
  int64_t time_ = 0;
  IdVector<ValueId, Write> writes_;
  std::map<NodeId, Write> scratch_writes_;
  std::vector<ValueRef> rehearsed_;
};

}  // namespace onnx_memopt::runtime
