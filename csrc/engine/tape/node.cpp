#include "engine/tape/node.h"

#include <tensorad/engine/autograd.h>

#include <memory>

#include "engine/memory/host_cache.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace detail {

constinit thread_local Tape tape;

struct alignas(kHostAlignment) Chunk {
  std::atomic<int32_t> holders;  // its nodes, and the tape while it cuts from it
  HostClass size;
};

namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kChunkBytes = 0;  // a chunk for each node, so that it sees a use after a free
#else
constexpr size_t kChunkBytes = size_t{32} << 10;
#endif

Chunk* new_chunk(size_t bytes) {
  const HostClass size(bytes);
  return new (take_host(size)) Chunk{{1}, size};
}

void let_go(Chunk* chunk) {
  if (chunk != nullptr && chunk->holders.fetch_sub(1, std::memory_order_acq_rel) == 1)
    give_back(chunk, chunk->size);
}

struct Closer {
  ~Closer() {
    let_go(std::exchange(tape.chunk, nullptr));
    tape.is_closed = true;
  }
};

}  // namespace

std::byte* Node::take_from_arena(size_t bytes, Chunk*& chunk) {
  Tape& own = tape;
  if (sizeof(Chunk) + bytes > kChunkBytes || own.is_closed) {
    chunk = new_chunk(sizeof(Chunk) + bytes);
    return reinterpret_cast<std::byte*>(chunk + 1);
  }
  if (own.chunk != nullptr && own.chunk->holders.load(std::memory_order_acquire) == 1) {
    own.used = sizeof(Chunk);  // all its nodes are gone
  } else if (own.chunk == nullptr || own.used + bytes > kChunkBytes) {
    thread_local const Closer closer;
    let_go(std::exchange(own.chunk, new_chunk(kChunkBytes)));
    own.used = sizeof(Chunk);
  }
  chunk = own.chunk;
  chunk->holders.fetch_add(1, std::memory_order_relaxed);
  return reinterpret_cast<std::byte*>(chunk) + std::exchange(own.used, own.used + bytes);
}

void Node::settle(Chunk* chunk, std::byte* room, size_t edge_count, size_t saved_count,
                  int outputs) {
  chunk_ = chunk;
  edges = {reinterpret_cast<Edge*>(room), edge_count};
  saved = {reinterpret_cast<Saved*>(room + edges.size_bytes()), saved_count};
  std::ranges::uninitialized_default_construct(edges);
  std::ranges::uninitialized_default_construct(saved);
  output_count = outputs;
}

Node::~Node() {
  std::ranges::destroy(edges);
  std::ranges::destroy(saved);
}

template <>
void destroy<Node>(Counted* object) noexcept {
  Tape& own = tape;
  auto* node = static_cast<Node*>(object);
  node->next_doomed_ = std::exchange(own.doomed, node);
  if (std::exchange(own.is_destroying, true)) return;
  while (own.doomed != nullptr) {
    node = std::exchange(own.doomed, own.doomed->next_doomed_);
    Chunk* chunk = node->chunk_;
    node->~Node();
    let_go(chunk);
  }
  own.is_destroying = false;
}

void Node::adopt(const Tensor& result, int output) {
  TensorState& own = result.state();
  own.node = Ref<Node>::to(this);
  own.output = output;
  own.requires_grad = true;
}

// NOLINTNEXTLINE(readability-make-member-function-const): the span is of its own memory
void Node::save(size_t place, const Tensor& tensor, int output) {
  if (!tensor.defined()) return;
  saved[place] = {output < 0 ? tensor : tensor.detach(), tensor.state().storage->changes(), output};
}

Tensor Node::unpack(size_t place) {
  const Saved& own = saved[place];
  if (own.output < 0 || !tape.records) return own.tensor;
  Tensor result = own.tensor.detach();
  adopt(result, own.output);
  return result;
}

void Node::check_saved() const {
  if (is_running) {
    fail(Fault::kValue, "engine: the backward of ", name(), " asks for a gradient through ", name(),
         " itself; detach its outputs there, or use implicit");
  }
  if (is_freed_) {
    fail(Fault::kValue, "engine: the graph has been freed at ", name(),
         "; pass retain_graph to the earlier backward pass to go through it again");
  }
  for (const Saved& own : saved) {
    if (!own.tensor.defined() || own.tensor.state().storage->changes() == own.version) continue;
    fail(Fault::kValue, "engine: a tensor of shape ", own.tensor.shape(), " that ", name(),
         " saved for its gradient has since been changed in place");
  }
}

void Node::free_saved() {
  is_freed_ = !saved.empty();
  for (Saved& own : saved) own = {};
}

}  // namespace detail

bool is_recording() { return detail::tape.records; }
GradMode::GradMode(bool records) : before_(std::exchange(detail::tape.records, records)) {}
GradMode::~GradMode() { detail::tape.records = before_; }

const Tensor& Tensor::requires_grad_(bool is_required) const {
  if (is_required && !is_floating(dtype()))
    fail(Fault::kType, "engine: only a floating tensor has a gradient, but it is ",
         name_of(dtype()));
  if (!is_leaf() && !is_required)
    fail(Fault::kValue, "engine.Tensor.requires_grad_: the tensor is not a leaf; detach it");
  state().requires_grad = is_required;
  return *this;
}

Tensor Tensor::detach() const {
  const detail::TensorState& own = state();
  return detail::on_storage(own.storage, own.data, own.dtype, own.shape, own.strides);
}

}  // namespace tensorad::engine
