#include <cmath>

#include "engine/ops/arguments.h"
#include "kernels/tensor/modes.h"

namespace tensorad::engine {
namespace {

constexpr const char* kLabel = "ops.scaled_dot_product_attention";

// As a term of the scores, which are float32 for halves.
Tensor additive(const Tensor& mask, Dtype dtype) {
  const Options wide{detail::widened(dtype), mask.device()};
  if (mask.dtype() == Dtype::kBool) return where(mask, zeros({}, wide), -INFINITY);
  return detail::floating(kLabel, mask).to(wide.dtype);
}

int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Attention& settings) {
  const int own = settings.enable_gqa ? 3 : 2;
  if (std::min({query.dim(), key.dim(), value.dim()}) < own || query.size(-1) != key.size(-1) ||
      key.shape().part(-own, -1) != value.shape().part(-own, -1)) {
    detail::mismatch(kLabel,
                     "it takes [..., queries, depth], [..., keys, depth] and [..., keys, width]",
                     {query, key, value});
  }
  const auto outer = [&](const Tensor& x) { return x.shape().part(0, -own); };
  const Shape rows = broadcast(broadcast(outer(query), outer(key)), outer(value))
                         .then(query.shape().part(-own, -1));
  const Shape scores = rows.then({key.size(-2)});
  const Shape batch = rows.part(0, -2);
  const int64_t heads = rows.rank() > 1 ? rows[rows.rank() - 2] : 1;
  const int64_t groups = heads == 0 ? 0 : std::max(heads_of(key), heads_of(value));
  // Batches are joined first, since that may copy.
  const auto by_head = [&](const Tensor& x, int64_t count, const Shape& last) {
    const Tensor cube =
        detail::reshaped(x, detail::units(std::max(3 - x.dim(), 0)).then(x.shape()));
    return detail::stacked(cube, batch, 3).expand(Shape{-1, count}.then(last));
  };
  detail::Inputs inputs{by_head(query, heads, {-1, -1}), by_head(key, groups, {-1, -1}),
                        by_head(value, groups, {-1, -1})};
  if (const Tensor& mask = settings.mask; mask.defined()) {
    if (broadcast(scores, mask.shape()) != scores)
      detail::mismatch(kLabel, "it takes a mask that fits the scores", {query, key, mask});
    inputs[3] = by_head(additive(mask, query.dtype()), heads, scores.part(-2));
  }
  const Attributes attributes{.mode = (settings.is_causal ? modes::kCausalFromFirst : 0) +
                                      (settings.scale ? 0 : modes::kScalesByDepth),
                              .parameter = settings.scale.value_or(0)};
  return detail::call(detail::tensor_op<"_attend">(), inputs, attributes)[0].reshape(
      rows.then({value.size(-1)}));
}

}  // namespace tensorad::engine
