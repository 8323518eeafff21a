#pragma once

#include <memory>

#include "onnx_memopt/ort/interface/pool.h"

namespace onnx_memopt::session {

// The pool of all sessions whose memory is "auto", since there is one machine for them to share.
// Its limit is most of what is available when the first of them loads, and holds until the last
// has ended. Throws Error if the system does not say what is available.
std::shared_ptr<runtime::Pool> MachinePool();

}  // namespace onnx_memopt::session
