#include "tests/support/random_graph.h"

#include <random>
#include <vector>

#include "onnx_memopt/base/fail.h"

namespace onnx_memopt {
namespace {

constexpr int kUnit = 4;

class Writer {
 public:
  Writer(uint32_t seed, const RandomGraphOptions& options) : random_(seed), options_(options) {}

  std::string Write() {
    std::string inputs = Declare(NewValue(AnyLength()));
    if (Below(2) == 0) inputs += ", " + Declare(NewValue(AnyLength()));
    for (int node = 0; node < options_.nodes; ++node) AddNode();
    const int last = static_cast<int>(lengths_.size()) - 1;
    std::string outputs = Declare(last);
    for (int value = 2; value < last; ++value) {
      if (Below(is_read_[value] ? 12 : 2) == 0) outputs += ", " + Declare(value);
    }
    if (options_.state) {
      const int update = MatMul(Pick(), lengths_[0]);
      body_ += Format("next = Sub(v0, v{})\n", update);
      outputs += Format(", float[1,{}] next", lengths_[0]);
    }
    return Format("g ({}) => ({}) <int64[1] columns = {{1}}{}> {{\n{}}}", inputs, outputs,
                  constants_, body_);
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  int AnyLength() { return kUnit * (1 << Below(4)) * (Below(4) == 0 ? 3 : 1); }
  std::string Declare(int value) { return Format("float[1,{}] v{}", lengths_[value], value); }

  int NewValue(int length) {
    lengths_.push_back(length);
    is_read_.push_back(false);
    return static_cast<int>(lengths_.size()) - 1;
  }

  // Recent values are likelier.
  int Pick() {
    const int value = static_cast<int>(lengths_.size()) - 1 - Below(1 + Below(lengths_.size()));
    is_read_[value] = true;
    return value;
  }

  std::string Constant(size_t count, const std::string& elements) {
    constants_ += Format(", int64[{}] c{} = {{{}}}", count, ++constant_count_, elements);
    return Format("c{}", constant_count_);
  }

  int MatMul(int a, int length) {
    const int out = NewValue(length);
    body_ += Format("w{0} = ConstantOfShape({1})\nv{0} = MatMul(v{2}, w{0})\n", out,
                    Constant(2, Format("{}, {}", lengths_[a], length)), a);
    return out;
  }

  void AddSum(int a) {
    std::string terms = Format("v{}", a);
    int count = 1;
    for (int tries = 0; tries < 6 && count < 3; ++tries) {
      const int other = Below(lengths_.size());
      if (lengths_[other] != lengths_[a]) continue;
      is_read_[other] = true;
      terms += Format(", v{}", other);
      count += 1 + Below(2);
    }
    body_ += Format("v{} = Sum({})\n", NewValue(lengths_[a]), terms);
  }

  void AddNode() {
    const int a = Pick();
    const int length = lengths_[a];
    const int kind = Below(options_.parts ? 11 : 7);
    const int cut = length > kUnit ? kUnit * (1 + Below(length / kUnit - 1)) : 0;
    if (kind < 3) {
      MatMul(a, AnyLength());
    } else if (kind < 5) {
      AddSum(a);
    } else if (kind < 7 || (kind < 9 && cut == 0)) {
      body_ += Format("v{} = {}(v{})\n", NewValue(length), kind == 5 ? "Identity" : "Neg", a);
    } else if (kind == 7) {
      const std::string start = Constant(1, Format("{}", cut));
      const std::string end = Constant(1, Format("{}", length));
      body_ += Format("v{} = Slice(v{}, {}, {}, columns)\n", NewValue(length - cut), a, start, end);
    } else if (kind == 8) {
      const int first = NewValue(cut);
      body_ += Format("v{}, v{} = Split <axis = 1> (v{}, {})\n", first, NewValue(length - cut), a,
                      Constant(2, Format("{}, {}", cut, length - cut)));
    } else {
      const int b = Pick();
      if (length + lengths_[b] > 64 * kUnit) return AddSum(a);
      body_ += Format("v{} = Concat <axis = 1> (v{}, v{})\n", NewValue(length + lengths_[b]), a, b);
    }
  }

  std::mt19937 random_;
  RandomGraphOptions options_;
  std::vector<int> lengths_;
  std::vector<bool> is_read_;
  std::string constants_;
  int constant_count_ = 0;
  std::string body_;
};

}  // namespace

std::string RandomGraph(uint32_t seed, const RandomGraphOptions& options) {
  return Writer(seed, options).Write();
}

}  // namespace onnx_memopt
