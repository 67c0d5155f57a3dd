// Matrix products as steps of another kernel. They run one after another, so each takes over the
// workspace of the last.
#pragma once

#include <vector>

#include "kernels/tensor/entry_points.h"

namespace tensorad::TENSORAD_TARGET::tensor {

class ProductSteps {
 public:
  // One factor: where it starts, and its strides.
  struct Lines {
    Port port;
    int64_t count, batch_stride, line_stride, depth_stride;
  };

  explicit ProductSteps(const Context& context) : lender_(context) {}

  // result[batch, a's lines, b's lines], contiguous. For halves it may be float32.
  void multiply(const Lines& a, const Lines& b, int64_t batch, int64_t depth, const Port& result) {
    TensorCall call{lender_, 0, a.port.dtype};
    call.context.owner = this;
    call.context.workspace = lend;
    call.context.interrupted = nullptr;
    call.size('b') = batch;
    call.size('m') = a.count;
    call.size('o') = b.count;
    call.size('k') = depth;
    call.inputs = {array_of(a, batch), array_of(b, batch)};
    call.outputs[0].port = result;
    lent_ = 0;
    multiply_matrices(call);
  }

 private:
  struct Block {
    void* data = nullptr;
    size_t bytes = 0;
  };

  static Array array_of(const Lines& x, int64_t batch) {
    return {x.port, {x.depth_stride, x.line_stride, batch > 1 ? x.batch_stride : 0}};
  }

  // A block that is too small is replaced by one of twice its size at least.
  static void* lend(void* owner, size_t bytes) {
    auto& own = *static_cast<ProductSteps*>(owner);
    if (own.lent_ == own.blocks_.size()) own.blocks_.emplace_back();
    Block& block = own.blocks_[own.lent_++];
    if (block.bytes < bytes) {
      block.bytes = std::max(bytes, 2 * block.bytes);
      block.data = own.lender_.workspace(own.lender_.owner, block.bytes);
    }
    return block.data;
  }

  Context lender_;
  std::vector<Block> blocks_;
  size_t lent_ = 0;
};

template <class S>
Port moved(Port port, int64_t offset) {
  if (port.data != nullptr) port.data = static_cast<S*>(port.data) + offset;
  return port;
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
