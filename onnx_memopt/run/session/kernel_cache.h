#pragma once

#include <atomic>
#include <map>

#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/interface/seeds.h"
#include "onnx_memopt/run/session/settings.h"
#include "onnx_memopt/run/session/weights.h"
#include "onnx_memopt/shrink/net.h"

// The kernels of one session. Most are fed their weights, so all nodes with the same operator,
// attributes and types share one, at every shape. A kernel is made when it first runs.
namespace onnx_memopt::session {

struct KernelOperand {
  runtime::InputType type;
  bool is_present = false;
  ValueId held;  // A weight that the kernel is given when it is made, and may pack.
};

struct KernelRequest {
  // Its node is null for an operator that the model does not have.
  const rewrite::Op& op;
  std::vector<KernelOperand> inputs;
  // Whether its scratch is known beforehand. If not, it may have to be refused an allocation.
  bool is_bounded = true;
  int64_t packing_bytes = 0;  // That a run's plan leaves for making it.
};

class Kernel;

// Several kernels as one. Tensors have numbers, from 0 up.
struct ChainRequest {
  struct Link {
    Kernel* kernel = nullptr;                            // Null for a Reshape.
    boost::container::small_vector<int32_t, 6> tensors;  // What it is fed, and then its outputs.
  };
  std::vector<Link> links;
  std::vector<std::pair<int32_t, ElementType>> inputs;
  std::vector<int32_t> outputs;
};

class Kernel {
 public:
  // Whether an allocation may fail while it runs.
  bool may_be_refused() const { return threads_ == 1; }
  bool reads_unwritten() const { return reads_unwritten_; }
  // Of those that it is fed.
  const std::vector<ElementType>& input_types() const { return input_types_; }
  bool holds_weights() const { return !held_.empty(); }
  bool may_be_chained() const { return may_be_chained_; }
  // What a chain takes from the heap, for as long as there is room for it.
  int64_t spare_bytes() const { return spare_bytes_; }
  // For a chain that ONNX Runtime has turned out to refuse.
  void NeverChain() { may_be_chained_ = false; }

 private:
  friend class KernelCache;

  struct Made {
    std::optional<runtime::Account> packed;
    std::unique_ptr<const runtime::Session> session;
    std::vector<Weights::Stretch*> still_read;  // Of the weights that it holds.
    std::vector<Weights::Stretch*> in_files;    // Of what it has packed.
  };

  // ONNX's inference needs ranks for some operators, and given them refuses others.
  std::vector<std::string> models_;
  struct Held {
    std::string name;
    ValueId value;
    bool is_largest = false;  // Of its node's, and so the one that is packed if any is.
  };
  std::vector<Held> held_;
  int threads_ = 1;
  bool is_whole_graph_ = false;
  bool reads_unwritten_ = false;
  bool has_weights_ = false;  // Held ones, or small ones inside its model.
  int64_t packing_bytes_ = 0;
  bool is_known_ = true;        // To the table of kernels.
  std::vector<Kernel*> links_;  // Of a chain.
  // A chain has packed the same weights, and only the one that is in use keeps them resident.
  Kernel* last_chain_ = nullptr;
  int calls_since_chain_ = 0;
  std::atomic<bool> may_be_chained_ = false;
  std::vector<ElementType> input_types_;
  int64_t spare_bytes_ = 0;
  std::shared_ptr<const Made> made_;
};

class KernelCache {
 public:
  // All must outlive it. What kernels take from the heap is counted in `kept`.
  KernelCache(const Model& model, const Settings& settings, Weights& weights,
              runtime::Account& kept);

  // These three are called with SessionsLock(). The kernel lives as long as the cache.
  Kernel& For(const KernelRequest& request);
  // Null if there are too many chains already.
  Kernel* For(const ChainRequest& request);
  // The whole model as one kernel. It takes the inputs that are no weights.
  Kernel& WholeGraph();

  // As Session::Run. If making the kernel takes more than was planned, that is demanded of `run`.
  void Run(Kernel& kernel, runtime::Account& run, std::span<const OrtValue* const> inputs,
           std::span<OrtValue*> outputs);

  int64_t packed_bytes() const;
  // Drops packed weights that no file holds. They are packed again when they are needed.
  void GiveWay(int64_t bytes);

 private:
  std::string KeyOf(const KernelRequest& request);
  onnx::ModelProto ModelOf(const KernelRequest& request, bool with_ranks, Kernel& kernel);
  onnx::ModelProto ModelOf(const ChainRequest& request, Kernel& chain) const;
  int ThreadsFor(const KernelRequest& request);
  std::shared_ptr<const Kernel::Made> Make(Kernel& kernel, runtime::Account& run);
  std::unique_ptr<const runtime::Session> Open(const Kernel& kernel);
  void NoteStillRead(const Kernel& kernel, Kernel::Made& made);
  void Evict(const Kernel& kernel);
  bool TakeTurnToKeep(Kernel& kernel);
  bool MoveToFiles(const Kernel& kernel, Kernel::Made& made, bool has_room);

  const Model& model_;
  const Settings& settings_;
  Weights& weights_;
  runtime::Account& kept_;
  runtime::Seeds seeds_;
  IdVector<NodeId, size_t> signature_of_;  // Equal for nodes that may share a kernel.
  int64_t prepaid_bytes_ = 0;
  std::map<std::string, Kernel> kernels_;
  std::optional<std::optional<std::filesystem::path>>
      shared_folder_;  // Once it has been asked for.
  int own_threads_ = 0;
  size_t chained_nodes_ = 0;
};

}  // namespace onnx_memopt::session
