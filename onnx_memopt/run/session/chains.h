#pragma once

#include "onnx_memopt/run/session/phase.h"

// With small tensors, calling a kernel and waking its threads take as long as its work. So a long
// run of such steps also becomes one kernel, a chain, which is used whenever there is room for it.
namespace onnx_memopt::session {

// Is called with SessionsLock(). A chain packs its kernels' weights once more, so those join only
// `with_packing`.
void FormChains(Phase& phase, KernelCache& kernels, bool with_packing);

}  // namespace onnx_memopt::session
