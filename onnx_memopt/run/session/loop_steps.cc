// The steps that move data into and out of a loop's body.
#include <cstring>

#include "onnx_memopt/run/session/step_runner.h"

namespace onnx_memopt::session {

using runtime::ValueRef;

void StepRunner::Open(const Step& step, Place place) {
  const Step::Parted& parted = *step.parted;
  const int64_t piece = parted.strides.piece_bytes;
  const int64_t start = place.parts->Start(place.part) * parted.unit;
  const parts::Range open = parted.is_written
                                ? place.parts->Owned(place.part, parted.unit, parted.strides.extent)
                                : parts::Range{start, start + parted.length};
  windows_[step.results[0].to] = {registers_[step.inputs[0]].bytes().data() + start * piece,
                                  parted.length * piece,
                                  parted.strides.extent * piece,
                                  {(open.begin - start) * piece, (open.end - start) * piece}};
}

void StepRunner::Copy(const Step& step, int64_t start, const ValueRef& part, int64_t first,
                      int64_t count) {
  const auto [rows, extent, piece] = step.parted->strides;
  const auto found = windows_.find(step.inputs[0]);
  const Window whole =
      found != windows_.end()
          ? found->second
          : Window{registers_[step.inputs[0]].bytes().data(), INT64_MAX, 0, {0, INT64_MAX}};
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* in_part = part.bytes().data() + (row * step.parted->length + first) * piece;
    const int64_t end = (row * extent + start + count) * piece;
    // A run of bytes may span several rows of a window.
    for (int64_t at = end - count * piece; at < end;) {
      const int64_t column = at % whole.length;
      const int64_t length = std::min(end - at, whole.length - column);
      const parts::Range open = {std::max(column, whole.open.begin),
                                 std::min(column + length, whole.open.end)};
      if (!open.empty()) {
        std::byte* const there = whole.start + at / whole.length * whole.pitch + open.begin;
        std::byte* const here = in_part + (open.begin - column);
        step.kind == Step::Kind::kTake ? std::memcpy(here, there, open.size())
                                       : std::memcpy(there, here, open.size());
      }
      at += length;
      in_part += length;
    }
  }
}

void StepRunner::Take(const Step& step, Place place) {
  const Step::Parted& parted = *step.parted;
  const int64_t start = place.parts->Start(place.part) * parted.unit;
  if (parted.is_view) {
    MakeOn(registers_[step.inputs[0]], step.results[0], start * parted.strides.piece_bytes);
  } else {
    Copy(step, start, Make(step.results[0]), 0, parted.length);
  }
}

void StepRunner::Put(const Step& step, Place place) {
  const Step::Parted& parted = *step.parted;
  const parts::Range owned = place.parts->Owned(place.part, parted.unit, parted.strides.extent);
  const int64_t start = place.parts->Start(place.part) * parted.unit;
  Copy(step, owned.begin, registers_[step.inputs[1]], owned.begin - start, owned.size());
}

void StepRunner::Total(const Step& step, Place place) {
  const Step::Parted& parted = *step.parted;
  const parts::Range owned = place.parts->Owned(place.part, parted.unit, parted.strides.extent);
  Few<ValueRef> inputs = InputsOf(step, 1);
  if (owned.size() != parted.length) {
    std::vector<int64_t> shape = inputs[0].shape();
    shape[parted.cut.axis] = parted.cut.outer * owned.size();
    const ValueRef cropped = ValueRef::Allocate(inputs[0].type(), shape);
    const int64_t start = place.parts->Start(place.part) * parted.unit;
    const int64_t piece = parted.strides.piece_bytes;
    for (int64_t row = 0; row < parted.strides.rows; ++row)
      std::memcpy(&cropped.bytes()[row * owned.size() * piece],
                  &inputs[0].bytes()[(row * parted.length + owned.begin - start) * piece],
                  owned.size() * piece);
    inputs[0] = cropped;
  }
  const ValueRef& total = registers_[step.inputs[0]];
  const ValueRef term =
      CallInto(*step.kernel, inputs, ValueRef::Allocate(total.type(), total.shape()));
  if (parted.weigh != nullptr) {
    runtime::Array share{total.type()};
    runtime::AppendNumber(
        share.type, static_cast<double>(owned.size()) / static_cast<double>(parted.strides.extent),
        share.bytes);
    CallInto(*parted.weigh, {term, ValueRef::Of(share)}, term);
  }
  if (place.part == 0) {
    std::ranges::copy(term.bytes(), total.bytes().begin());
  } else {
    CallInto(*parted.combine, {total, term}, total);
  }
}

}  // namespace onnx_memopt::session
