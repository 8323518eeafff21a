#pragma once

#include <stdexcept>

namespace onnx_memopt {

// Bad usage or bad input. The command line exits with status 2.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The input was understood, but a check or a budget failed. The command line exits with status 1.
class CheckFailed : public Error {
 public:
  using Error::Error;
};

}  // namespace onnx_memopt
