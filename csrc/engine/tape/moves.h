// The ops that only move elements. Each is linear, and its gradient is another of them.
#pragma once

#include <array>

#include "engine/tape/node.h"

namespace tensorad::engine::detail {

enum class Move : uint8_t {
  kSlice,
  kEmbed,
  kPermute,
  kReshape,
  kExpand,
  kCopy,
  kCast,
  kTransfer,
  kCat,
  kGather,
  kScatter,
};
inline constexpr std::array<std::string_view, 11> kMoveNames{
    "slice", "embed",    "permute", "reshape", "expand", "copy",
    "cast",  "transfer", "cat",     "gather",  "scatter"};

// gradient(g), or with a saved tensor gradient(g, saved), gives the one input's.
template <class Gradient>
class MoveNode final : public Node {
 public:
  MoveNode(Move move, const Gradient& gradient) noexcept : move_(move), gradient_(gradient) {}

  [[nodiscard]] std::string_view name() const override {
    return kMoveNames[static_cast<int>(move_)];
  }

  void run(const Step& step) override {
    if constexpr (std::invocable<Gradient, Tensor>) {
      step.gradients[0] = gradient_(step.given[0]);
    } else {
      step.gradients[0] = gradient_(step.given[0], unpack(0));
    }
  }

 private:
  Move move_;
  Gradient gradient_;
};

// Gives `result`, which is new, with its history.
template <class Gradient>
Tensor recorded(Move move, Tensor result, const Tensor& input, const Gradient& gradient,
                const Tensor& saved = {}) {
  if (!is_recorded(input) || !is_floating(result.dtype())) return result;
  const Ref<Node> node =
      Node::make<MoveNode<Gradient>>(1, saved.defined() ? 1 : 0, 1, move, gradient);
  node->edges[0].connect(input);
  node->save(0, saved);
  node->adopt(result, 0);
  return result;
}

// Zeros of that shape, with x at every `step`th place from `start` along the axis.
Tensor embed(const Tensor& x, const Shape& shape, int axis, int64_t start, int64_t step);
// Zeros of that shape, with x at the places along the axis. No line may have a place twice.
Tensor scatter(const Tensor& x, int axis, const Tensor& places, const Shape& shape);
// As engine::gather, for places that are known to be good.
Tensor gather_unchecked(const Tensor& x, int axis, const Tensor& places);

// From the first, for an axis of that rank. A 0-d tensor takes 0 and -1.
int checked_axis(std::string_view label, int64_t axis, int rank);

}  // namespace tensorad::engine::detail
