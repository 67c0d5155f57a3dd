// PyTorch's intra-op thread pool, in the form that a Context lends to kernels.
#pragma once

#include "core/call.h"

namespace tensorad::torch_frontend {

void parallel_for(int64_t tasks, Context::Task task, const void* closure);

}  // namespace tensorad::torch_frontend
