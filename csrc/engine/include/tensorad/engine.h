// TensorAD's standalone engine: tensors, a tape and pricing on the library's kernels, without
// PyTorch.
#pragma once

#include <tensorad/engine/autograd.h>
#include <tensorad/engine/bonds.h>
#include <tensorad/engine/capture.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/dlpack.h>
#include <tensorad/engine/files.h>
#include <tensorad/engine/function.h>
#include <tensorad/engine/indexing.h>
#include <tensorad/engine/layer_ops.h>
#include <tensorad/engine/matrices.h>
#include <tensorad/engine/mc.h>
#include <tensorad/engine/memory.h>
#include <tensorad/engine/metrics.h>
#include <tensorad/engine/nn.h>
#include <tensorad/engine/ops.h>
#include <tensorad/engine/optim.h>
#include <tensorad/engine/options.h>
#include <tensorad/engine/random.h>
#include <tensorad/engine/registry.h>
#include <tensorad/engine/typed_view.h>
