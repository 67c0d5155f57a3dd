// One backward pass. A search from the outputs lists their ancestors, each after its own, and marks
// those that lead to a wanted gradient. They then run in the opposite order. All its state is its
// own, so passes may nest, and share nodes across threads.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "engine/tape/node.h"

namespace tensorad::engine::detail {

class Pass {
 public:
  // Without `inputs`, the gradient of every leaf is wanted.
  Pass(const Tensors& outputs, const Tensors* inputs);

  // The seeds are by output. It checks every saved tensor before it runs or frees any.
  void run(const Tensors& seeds, bool retains_graph);

  // Whether an output depends on it.
  [[nodiscard]] bool reaches(size_t input) const { return slots_[input_slots_[input]].is_reached; }
  // By input. One that an output depends on, but that got nothing, is zero.
  [[nodiscard]] Tensor gradient_of(size_t input) const;
  // Each leaf that got a gradient, with it.
  [[nodiscard]] std::vector<std::pair<Tensor, Tensor>> take_leaf_gradients();

 private:
  // A node or a leaf. It has a slot for the gradient of each output.
  struct Visit {
    Node* node;
    const Tensor* leaf;
    int first_slot;
    int first_target = -1;  // until the search enters it
    bool runs = false;
  };
  struct Slot {
    Tensor sum;
    int visit;
    bool is_wanted = false;
    bool is_reached = false;
  };

  int slot_of(Node* node, const Tensor& leaf, int output, bool may_be_shared);
  int slot_of(const Tensor& x) { return slot_of(x.state().node.get(), x, x.state().output, true); }
  void search(int root);
  void finish(Visit& visit);
  void add(int slot, Tensor gradient);
  void run_node(const Visit& visit, bool retains_graph);

  const Tensors* inputs_;
  std::pmr::monotonic_buffer_resource memory_{4096};
  std::pmr::unordered_map<const void*, int> first_slots_{&memory_};
  std::vector<Visit> visits_;
  std::vector<Slot> slots_;
  std::vector<int> targets_;  // a slot for each edge, or -1 if nothing wanted lies that way
  std::vector<int> order_;    // of the visits that run
  std::vector<int> output_slots_, input_slots_;
  Tensors given_, found_;  // of the node that runs
};

// The gradient in the input's shape, dtype and device.
Tensor fitted(Tensor gradient, const Shape& shape, Dtype dtype, Device device);

}  // namespace tensorad::engine::detail
