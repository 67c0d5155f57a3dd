// The tape's nodes. A tensor holds the node that made it, and a node holds those of its inputs, so
// a graph lives as long as something depends on it.
#pragma once

#include <tensorad/engine/registry.h>
#include <tensorad/engine/tensor.h>

#include <mutex>
#include <new>
#include <span>
#include <string_view>

namespace tensorad::engine::detail {

struct Chunk;

// A thread's own.
struct Tape {
  bool records = true;
  bool finds_anomalies = false;
  RuleTrace* trace = nullptr;
  // The arena. Nodes are cut from a chunk in turn, and the last one to go frees it.
  Chunk* chunk = nullptr;
  size_t used = 0;
  bool is_closed = false;
  // Nodes that wait to be destroyed, so that freeing a long chain does not recurse.
  Node* doomed = nullptr;
  bool is_destroying = false;
};
[[gnu::visibility("hidden")]] extern constinit thread_local Tape tape;

// Where an input's gradient goes, and what it must be like. With neither node nor leaf, nowhere.
struct Edge {
  Ref<Node> node;
  Tensor leaf;
  int output = 0;
  Dtype dtype{};
  Device device;
  Shape shape;

  // To an input, if that requires a gradient.
  void connect(const Tensor& input) {
    const TensorState& own = input.state();
    if (!own.requires_grad) return;
    node = own.node;
    if (!node) leaf = input;
    output = own.output;
    dtype = own.dtype;
    device = own.device;
    shape = own.shape;
  }
};

struct Saved {
  Tensor tensor;
  uint64_t version = 0;
  int output =
      -1;  // if it is the node's own. It is then held without its history, or there were a cycle
};

// One node's part of a backward pass. Any gradient may be undefined, which means zero.
struct Step {
  std::span<Tensor> given;  // by output
  std::span<Tensor>
      gradients;  // by edge; the pass sums them over broadcast axes, and converts them
  std::span<const int> targets;

  [[nodiscard]] bool needs(size_t edge) const { return targets[edge] >= 0; }
};

class Node : public Counted {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node();

  [[nodiscard]] virtual std::string_view name() const = 0;
  // Some gradient is given, and some is needed.
  virtual void run(const Step& step) = 0;

  // A node of type T, with room for that many edges and saved tensors.
  template <class T, class... Arguments>
  static Ref<Node> make(size_t edges, size_t saved, int outputs, Arguments&&... arguments) {
    Chunk* chunk = nullptr;
    std::byte* place =
        take_from_arena(sizeof(T) + (edges * sizeof(Edge)) + (saved * sizeof(Saved)), chunk);
    static_assert(std::is_nothrow_constructible_v<T, Arguments...> && alignof(T) == alignof(Edge));
    Ref<Node> node(new (place) T(std::forward<Arguments>(arguments)...));
    node->settle(chunk, place + sizeof(T), edges, saved, outputs);
    return node;
  }

  // Makes `result` its output with that number.
  void adopt(const Tensor& result, int output);
  // An undefined tensor stays so. `output` is its number, if it is this node's own.
  void save(size_t place, const Tensor& tensor, int output = -1);
  // It has its history while the tape records.
  [[nodiscard]] Tensor unpack(size_t place);
  // It throws if the saved tensors have been freed or changed, or the node is running.
  void check_saved() const;
  virtual void free_saved();

  std::span<Edge> edges;
  std::span<Saved> saved;
  int output_count = 0;
  std::recursive_mutex mutex;  // threads may run backward through one node
  bool is_running = false;     // in the thread that holds the mutex

 private:
  friend void destroy<Node>(Counted* object) noexcept;
  static std::byte* take_from_arena(size_t bytes, Chunk*& chunk);
  void settle(Chunk* chunk, std::byte* room, size_t edge_count, size_t saved_count, int outputs);

  Chunk* chunk_ = nullptr;
  Node* next_doomed_ = nullptr;
  bool is_freed_ = false;
};

inline void note_rule(std::string_view name) {
  if (tape.trace != nullptr) tape.trace->names.emplace(name);
}

inline bool is_recorded(const Tensor& x) { return x.requires_grad() && tape.records; }

// In AnomalyMode, it throws if a result has a NaN and no argument has.
void find_anomaly(std::string_view what, std::span<const Tensor> arguments,
                  std::span<const Tensor> results);

}  // namespace tensorad::engine::detail
