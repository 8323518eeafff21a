#include "onnx_memopt/run/session/kernel_cache.h"

#include <onnx/onnx_pb.h>

#include <boost/scope/scope_exit.hpp>
#include <ranges>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/platform/unnamed_file.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/run/session/packed_files.h"
#include "onnx_memopt/run/session/program.h"
#include "onnx_memopt/shrink/slice_maps.h"

namespace onnx_memopt::session {
namespace {

// What ONNX Runtime keeps on the heap for a session of one node and for each of its threads, as
// measured on Linux.
constexpr int64_t kBytesPerKernel = 44 << 10;
constexpr int64_t kBytesPerThread = 80 << 10;
// Without a shared pool, each kernel needs threads of its own. With more than these, only the heavy
// kernels get them.
constexpr int kFewThreads = 4;
constexpr int kMostOwnThreads = 1024;
constexpr int64_t kLargestSharedNode = 1 << 10;
constexpr int64_t kBytesPerLink = 4 << 10;
// A product has one form for one row, one for a few and one for many, and so has its chain.
constexpr size_t kMostLinksPerNode = 6;
constexpr int64_t kFirstOpsetWithFedShapes = 5;
constexpr int kMostCallsBesideChain = 4;
// For the small weights inside a kernel's model, and for padding.
constexpr int64_t kUnplannedPackingBytes = 256 << 10;
// The weights that a kernel is given inside its model are smaller, and are not worth a file.
constexpr int64_t kLeastBytesInFile = 2 * kLeastStreamedBytes;

}  // namespace

KernelCache::KernelCache(const Model& model, const Settings& settings, Weights& weights,
                         runtime::Account& kept)
    : model_(model),
      settings_(settings),
      weights_(weights),
      kept_(kept),
      signature_of_(model.nodes().size()) {
  std::map<std::string, size_t> signatures;
  for (const NodeId id : model.nodes().ids()) {
    const Node& node = model[id];
    if (node.Is("Constant")) continue;
    // A random operator goes on from its last draw, so it has a kernel to itself.
    const bool is_alone = runtime::SeedKindOf(node) != runtime::SeedKind::kNone ||
                          !node.bodies.empty() || node.proto->ByteSizeLong() > kLargestSharedNode;
    std::string signature =
        is_alone ? Format("#{}", id.index()) : Format("{}.{}", node.domain, node.op_type);
    for (const onnx::AttributeProto& attribute : node.proto->attribute()) {
      if (!is_alone)
        signature += Format(":{}:{}", attribute.ByteSizeLong(), attribute.SerializeAsString());
    }
    signature_of_[id] = signatures.try_emplace(signature, signatures.size()).first->second;
  }
  // Otherwise the kernels of a run's last phase could leave the next run's first too little room.
  if (settings.pool->limit())
    kept.Insist(prepaid_bytes_ =
                    std::ssize(signatures) * (kBytesPerKernel + 2 * kLargestSharedNode));
}

std::string KernelCache::KeyOf(const KernelRequest& request) {
  std::string key(request.op.type);
  const auto append = [&](int64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  if (const Node* node = request.op.node) {
    append(static_cast<int64_t>(signature_of_[NodeId(node - model_.nodes().data())]));
    if (runtime::SeedKindOf(*node) != runtime::SeedKind::kNone) return key;
  }
  for (const rewrite::Attribute& change : request.op.changes) {
    key += change.name;
    append(std::ssize(change.ints));
    std::ranges::for_each(change.ints, append);
  }
  for (const auto& [type, is_present, held] : request.inputs) {
    key += {static_cast<char>(type.element),
            static_cast<char>(is_present + 2 * type.in_sequence + 4 * type.in_optional)};
    // Only these need ranks when they are made.
    if (request.op.node != nullptr && !request.op.node->domain.empty())
      key += static_cast<char>(type.rank);
    if (held) append(held.index());
  }
  for (const rewrite::TensorId output : request.op.outputs) key += output ? '+' : '-';
  return key + (request.is_bounded ? "" : "?");
}

onnx::ModelProto KernelCache::ModelOf(const KernelRequest& request, bool with_ranks,
                                      Kernel& kernel) {
  const rewrite::Op& op = request.op;
  std::vector<IntAttribute> changes;
  changes.reserve(op.changes.size());
  for (const auto& [name, ints, is_list] : op.changes)
    changes.push_back({name, {ints.begin(), ints.end()}, is_list});
  if (op.node == nullptr) {
    std::vector<ElementType> types;
    types.reserve(request.inputs.size());
    for (const KernelOperand& input : request.inputs) types.push_back(input.type.element);
    return runtime::OneNodeModel(op.type, types, changes);
  }
  onnx::ModelProto proto = runtime::KernelModelLike(model_);
  onnx::GraphProto& graph = *proto.mutable_graph();
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(op.node->op_type);
  node.set_domain(op.node->domain);
  *node.mutable_attribute() = op.node->proto->attribute();
  for (const IntAttribute& change : changes) SetAttribute(change, node);
  seeds_.Give(*op.node, node);
  // A subgraph finds what it takes from outside by name.
  const size_t own_inputs = request.inputs.size() - op.node->captures.size();
  kernel.held_.clear();
  for (size_t slot = 0; slot < request.inputs.size(); ++slot) {
    auto [type, is_present, held] = request.inputs[slot];
    const std::string name = slot >= own_inputs
                                 ? std::string(model_[op.node->captures[slot - own_inputs]].name)
                             : is_present ? Format("onnx_memopt/in{}", slot)
                                          : "";
    if (slot < own_inputs) node.add_input(name);
    if (held && weights_.StretchOf(held) == nullptr) {
      runtime::ToProto(weights_[held].ToDatum()[0], *graph.add_initializer());
      graph.mutable_initializer()->rbegin()->set_name(name);
    } else if (held) {
      runtime::DeclareLent(name, type.element, weights_[held].shape(), graph);
      kernel.held_.push_back({name, held});
    } else if (is_present) {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      const onnx::TypeProto* declared = type.element == ElementType::kUndefined
                                            ? model_[OperandsOf(*op.node)[slot]].declared
                                            : nullptr;
      if (!with_ranks) type.rank = -1;
      declared != nullptr ? input.mutable_type()->CopyFrom(*declared)
                          : Declare(type, input.mutable_type());
      // The inference of this operator's shapes insists on the length of its bias.
      if (op.type == "MatMulNBits" && slot == 5 && type.rank == 1)
        input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_value(
            op.Int("N", 0));
    }
  }
  for (const rewrite::TensorId output : op.outputs) {
    node.add_output(output ? Format("onnx_memopt/out{}", node.output_size()) : "");
    if (output) graph.add_output()->set_name(*node.output().rbegin());
  }
  return proto;
}

int KernelCache::ThreadsFor(const KernelRequest& request) {
  const int threads = settings_.threads;
  if (threads == 1 || (!request.is_bounded && settings_.pool->limit())) return 1;
  if (threads == runtime::SharedThreads()) return threads;
  const bool is_heavy = request.op.node != nullptr && stock::FactsOf(*request.op.node).is_heavy;
  const bool computes = request.op.rule != nullptr && request.op.rule->arithmetic != nullptr &&
                        runtime::IsFloatingPoint(request.inputs[0].type.element);
  if (!(is_heavy || (computes && threads <= kFewThreads)) ||
      own_threads_ + threads > kMostOwnThreads)
    return 1;
  own_threads_ += threads - 1;
  kept_.Insist((threads - 1) * kBytesPerThread);
  return threads;
}

Kernel& KernelCache::For(const KernelRequest& request) {
  const auto [entry, is_new] = kernels_.try_emplace(KeyOf(request));
  Kernel& kernel = entry->second;
  if (!is_new) return kernel;
  for (const bool with_ranks : {false, true})
    kernel.models_.push_back(ModelOf(request, with_ranks, kernel).SerializeAsString());
  kernel.threads_ = ThreadsFor(request);
  const Node* const node = request.op.node;
  if (node != nullptr) {
    kernel.reads_unwritten_ = stock::FactsOf(*node).reads_unwritten;
    kernel.is_known_ = stock::FactsOf(*node).packing != stock::Packing::kUnknown;
  }
  if (kernel.holds_weights())
    std::ranges::max_element(kernel.held_, {}, [&](const Kernel::Held& one) {
      return weights_[one.value].bytes().size();
    })->is_largest = true;
  for (const KernelOperand& input : request.inputs) {
    if (input.is_present && !input.held) kernel.input_types_.push_back(input.type.element);
  }
  kernel.packing_bytes_ = request.packing_bytes;
  const bool holds_any = kernel.has_weights_ =
      std::ranges::any_of(request.inputs, [](const auto& input) { return bool{input.held}; });
  kernel.may_be_chained_ =
      request.is_bounded && (!holds_any || (kernel.holds_weights() && kernel.is_known_)) &&
      (node == nullptr ? request.op.type == "Transpose"
                       : runtime::SeedKindOf(*node) == runtime::SeedKind::kNone &&
                             (!node->domain.empty() || node->opset >= kFirstOpsetWithFedShapes) &&
                             (holds_any || std::ssize(kernel.models_[0]) <= kLargestSharedNode));
  // Its attributes are in both models, in ONNX Runtime's graph, and in the kernel's own form.
  const int64_t bytes = kBytesPerKernel + 8 * std::ssize(kernel.models_[0]);
  const int64_t paid = std::min(bytes, prepaid_bytes_);
  prepaid_bytes_ -= paid;
  kept_.Insist(bytes - paid);
  return kernel;
}

onnx::ModelProto KernelCache::ModelOf(const ChainRequest& request, Kernel& chain) const {
  onnx::ModelProto proto = runtime::KernelModelLike(model_);
  onnx::GraphProto& graph = *proto.mutable_graph();
  for (const auto& [tensor, type] : request.inputs)
    DeclareTensor(std::to_string(tensor), type, *graph.add_input());
  for (const int32_t tensor : request.outputs) graph.add_output()->set_name(std::to_string(tensor));
  for (const auto& [kernel, tensors] : request.links) {
    onnx::ModelProto alone;
    if (kernel == nullptr) {
      alone = runtime::OneNodeModel("Reshape", {ElementType::kFloat, ElementType::kInt64});
    } else {
      static_cast<void>(alone.ParseFromString(kernel->models_[0]));
    }
    onnx::NodeProto& node = *graph.add_node() = alone.graph().node(0);
    const std::string prefix = Format("{}/", graph.node_size());
    std::set<std::string> weights;
    for (const onnx::TensorProto& weight : alone.graph().initializer()) {
      weights.insert(weight.name());
      (*graph.add_initializer() = weight).set_name(prefix + weight.name());
    }
    size_t next = 0;
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *names) {
        if (weights.contains(name)) {
          name.insert(0, prefix);
        } else if (!name.empty()) {
          name = std::to_string(tensors[next++]);
        }
      }
    }
    if (kernel == nullptr) continue;
    for (const auto& [name, value, is_largest] : kernel->held_)
      chain.held_.push_back({prefix + name, value, is_largest});
    chain.has_weights_ |= kernel->has_weights_;
    chain.packing_bytes_ += kernel->packing_bytes_;
    chain.reads_unwritten_ |= kernel->reads_unwritten_;
    if (kernel->holds_weights()) chain.links_.push_back(kernel);
  }
  return proto;
}

Kernel* KernelCache::For(const ChainRequest& request) {
  std::string key = "chain";
  const auto append = [&](auto value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  int threads = 1;
  for (const auto& [kernel, tensors] : request.links) {
    append(reinterpret_cast<uintptr_t>(kernel));
    std::ranges::for_each(tensors, append);
    if (kernel != nullptr) threads = std::max(threads, kernel->threads_);
  }
  std::ranges::for_each(request.inputs | std::views::values, append);
  std::ranges::for_each(request.outputs, append);
  if (const auto known = kernels_.find(key); known != kernels_.end()) return &known->second;
  if (chained_nodes_ + request.links.size() > kMostLinksPerNode * model_.nodes().size())
    return nullptr;
  chained_nodes_ += request.links.size();
  Kernel& kernel = kernels_[key];
  kernel.models_ = {ModelOf(request, kernel).SerializeAsString()};
  kernel.threads_ = threads;
  kernel.may_be_chained_ = true;
  kernel.spare_bytes_ =
      kBytesPerKernel + kBytesPerLink * std::ssize(request.links) + kBytesPerThread * (threads - 1);
  return &kernel;
}

Kernel& KernelCache::WholeGraph() {
  Kernel& kernel = kernels_[""];
  kernel.is_whole_graph_ = true;
  return kernel;
}

// The kernel still finds them at their addresses. A file without a name is private, so it is used
// only for want of room, but a kernel may write to it.
bool KernelCache::MoveToFiles(const Kernel& kernel, Kernel::Made& made, bool has_room) {
  std::vector<std::span<std::byte>> blocks = made.packed->PagedBlocks();
  std::erase_if(blocks, [](auto block) { return std::ssize(block) < kLeastBytesInFile; });
  const bool may_share = !blocks.empty() && kernel.is_known_ && settings_.shared_folder;
  if (may_share && !shared_folder_) shared_folder_ = settings_.shared_folder();
  int64_t left = made.packed->held();
  for (const std::span<std::byte> block : blocks) {
    if (!(may_share && *shared_folder_ && ShareThroughFile(block, **shared_folder_)) &&
        (has_room || !UnnamedFile(settings_.scratch_folders).TakeOver({&block, 1})))
      continue;
    made.in_files.push_back(weights_.AddPacked(block));
    left -= std::ssize(block);
  }
  if (made.in_files.empty()) return false;
  made.packed.reset();
  kept_.Insist(left);
  return true;
}

// A node's largest weight is taken to be packed, and no longer read, if the kernel's own memory
// covers it.
void KernelCache::NoteStillRead(const Kernel& kernel, Kernel::Made& made) {
  int64_t largest = 0;
  for (const Kernel::Held& held : kernel.held_) {
    if (held.is_largest) largest += std::ssize(weights_[held.value].bytes());
  }
  const bool has_packed = made.packed->held() - kernel.spare_bytes_ >= largest - largest / 16;
  for (const Kernel::Held& held : kernel.held_) {
    Weights::Stretch& stretch = *weights_.StretchOf(held.value);
    if (has_packed && held.is_largest) continue;
    made.still_read.push_back(&stretch);
    if (has_packed) Weights::MarkForGood(stretch);
  }
}

void KernelCache::Evict(const Kernel& kernel) {
  if (!kernel.made_) return;
  for (Weights::Stretch* stretch : kernel.made_->in_files) weights_.Evict(*stretch);
}

// Returns whether the kernel's packed weights are to stay resident after this call.
bool KernelCache::TakeTurnToKeep(Kernel& kernel) {
  for (Kernel* const link : kernel.links_) {
    Evict(*link);
    Kernel* const other = std::exchange(link->last_chain_, &kernel);
    if (other != nullptr && other != &kernel) Evict(*other);
    link->calls_since_chain_ = 0;
  }
  if (kernel.last_chain_ == nullptr) return !settings_.least_memory;
  if (++kernel.calls_since_chain_ > kMostCallsBesideChain)
    Evict(*std::exchange(kernel.last_chain_, nullptr));
  return false;
}

std::unique_ptr<const runtime::Session> KernelCache::Open(const Kernel& kernel) {
  runtime::SessionOptions options{
      .threads = kernel.threads_, .initializers_last = true, .entries = settings_.entries};
  for (const auto& [name, value, is_largest] : kernel.held_) {
    options.initializers.emplace_back(name, weights_[value]);
    weights_.Begin(*weights_.StretchOf(value), weights_[value].bytes());
  }
  const boost::scope::scope_exit release([&] {
    for (const Kernel::Held& held : kernel.held_)
      weights_.End(*weights_.StretchOf(held.value), weights_[held.value].bytes(), /*keep=*/false);
  });
  for (size_t form = 0;; ++form) {
    onnx::ModelProto proto;
    if (kernel.is_whole_graph_) {
      proto = model_.proto();
    } else {
      static_cast<void>(proto.ParseFromString(kernel.models_[form]));
    }
    weights_.CopyInto(proto);
    try {
      return runtime::Open(proto, options);
    } catch (const Error&) {
      if (kernel.is_whole_graph_ || form + 1 == kernel.models_.size()) throw;
    }
  }
}

// Packed weights that find no room are made within the run's own reservation, and then streamed.
// If they cannot be, and no mapped weights can give way to them, the kernel lives for one call.
std::shared_ptr<const Kernel::Made> KernelCache::Make(Kernel& kernel, runtime::Account& run) {
  const auto made = std::make_shared<Kernel::Made>();
  int64_t demanded = 0;
  const boost::scope::scope_exit give_back([&] { run.Remove(demanded); });
  while (!made->session) {
    runtime::Account& packed = made->packed.emplace(settings_.pool, runtime::Account::Kind::kSpare);
    packed.Insist(kernel.spare_bytes_);
    packed.set_may_refuse(false);
    packed.set_takes_new_pages(kernel.holds_weights());
    const int64_t cap =
        kernel.spare_bytes_ + kernel.packing_bytes_ + kUnplannedPackingBytes + demanded;
    if (kernel.has_weights_ && packed.has_limit()) packed.set_cap(cap);
    try {
      const runtime::Account::Use use(packed);
      made->session = Open(kernel);
    } catch (const Error&) {
      const int64_t more = packed.shortfall().value_or(0) - cap;
      if (!kernel.has_weights_ || more <= 0) throw;
      made->packed.reset();
      run.Demand(more + demanded / 8);
      demanded += more + demanded / 8;
    }
  }
  const bool has_room = !made->packed->shortfall();
  const int64_t bytes = made->packed->held();
  NoteStillRead(kernel, *made);
  if (!kernel.has_weights_ || (kernel.holds_weights() && MoveToFiles(kernel, *made, has_room)) ||
      has_room || weights_.GiveWay(bytes) >= bytes)
    kernel.made_ = made;
  return made;
}

void KernelCache::Run(Kernel& kernel, runtime::Account& run,
                      std::span<const OrtValue* const> inputs, std::span<OrtValue*> outputs) {
  std::unique_lock lock(runtime::SessionsLock());
  const bool keeps = TakeTurnToKeep(kernel);
  std::shared_ptr<const Kernel::Made> made = kernel.made_;
  if (!made || made->session->HasLostItsThreads()) {
    Evict(kernel);
    kernel.made_ = made = nullptr;
    made = Make(kernel, run);
  }
  lock.unlock();
  for (const Weights::Stretch* stretch : made->still_read) weights_.Begin(*stretch, stretch->bytes);
  for (const Weights::Stretch* stretch : made->in_files) weights_.Begin(*stretch, stretch->bytes);
  const boost::scope::scope_exit end([&] {
    for (Weights::Stretch* stretch : made->in_files) weights_.End(*stretch, stretch->bytes, keeps);
    // Many kernels have packed their scales too, and then these would only take up room.
    for (Weights::Stretch* stretch : made->still_read)
      weights_.End(*stretch, stretch->bytes,
                   !settings_.least_memory && !(stretch->stays_marked && settings_.pool->limit()));
  });
  made->session->Run(inputs, outputs);
}

int64_t KernelCache::packed_bytes() const {
  const std::scoped_lock lock(runtime::SessionsLock());
  int64_t bytes = weights_.resident_packed_bytes();
  for (const Kernel& kernel : kernels_ | std::views::values)
    bytes += kernel.made_ && kernel.made_->packed
                 ? kernel.made_->packed->held() - kernel.spare_bytes_
                 : 0;
  return bytes;
}

void KernelCache::GiveWay(int64_t bytes) {
  for (Kernel& kernel : kernels_ | std::views::values) {
    if (bytes <= 0 || !kernel.made_ || !kernel.made_->packed ||
        (!kernel.has_weights_ && kernel.spare_bytes_ == 0) || kernel.made_.use_count() > 1)
      continue;
    bytes -= kernel.made_->packed->held();
    kernel.made_.reset();
  }
}

}  // namespace onnx_memopt::session
