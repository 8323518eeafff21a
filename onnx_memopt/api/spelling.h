#pragma once

#include <cstdint>
#include <span>

#include "onnx_memopt/error.h"

namespace onnx_memopt {

enum class Caller : uint8_t { kCommand, kCpp, kPython };

// A message names its options as flags. This words them as a caller of the library writes them, so
// that "add --dim batch=1" becomes "add dims={'batch': 1}" in Python.
Message Respell(Message message, Caller caller);

std::vector<std::string> Respell(std::span<const Message> warnings, Caller caller);

// Runs a job, and respells the errors that it throws.
template <typename Job>
auto SpeltFor(Caller caller, Job job) {
  try {
    return job();
  } catch (const CheckFailed& error) {
    throw CheckFailed(Respell(error.message(), caller));
  } catch (const Error& error) {
    throw Error(Respell(error.message(), caller));
  }
}

}  // namespace onnx_memopt
