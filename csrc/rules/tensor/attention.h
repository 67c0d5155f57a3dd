// The rules of attention. A first gradient by queries, keys and values is one fused op. All else
// is made of products and a softmax, and so holds every score.
#pragma once

#include "kernels/tensor/modes.h"
#include "rules/tensor/shaped.h"

namespace tensorad::tensor_rules {

// Attention in whole matrices, [batch x groups, rows, columns], and in the dtype that kernels use.
// With p the weights, its value is p v, and J(x) = p (x - <p, x>) is the softmax's Jacobian.
template <class F>
class WholeAttention {
  using Tensor = typename F::Tensor;
  using Size = typename F::Size;
  using V = Symbol<F>;
  enum Input : uint8_t { kQuery, kKey, kValues, kMask, kCotangent };

 public:
  static Outputs<F> value(const Record<F>& call) {
    const WholeAttention own(call);
    const auto single = [&](const V& x) {
      return own.by_head(F::expand(x.as_tensor(own.q_), own.matrices(1)), 1);
    };
    return {own.result(times(own.p_, flipped(own.v_)), kQuery, 'k'), single(own.peaks_),
            single(own.largest(own.p_))};
  }

  // dv = p^T g, and with ds = J(g v^T), dq = scale ds k and dk = scale ds^T q.
  static Outputs<F> gradients(const Record<F>& call) {
    const WholeAttention own(call);
    const Tensor g = own.matrix(call.inputs[kCotangent], kQuery, 'k');
    const V ds = own.p_ * own.centred(times(g, own.v_)) * own.scale_;
    Outputs<F> found;
    if (call.attributes.wants(kQuery))
      found[kQuery] = own.result(times(ds, flipped(own.k_)), kQuery, 'c');
    if (call.attributes.wants(kKey))
      found[kKey] = own.result(times(flipped(ds), flipped(own.q_)), kKey, 'c');
    if (call.attributes.wants(kValues))
      found[kValues] = own.result(times(flipped(own.p_), flipped(g)), kKey, 'k');
    return found;
  }

  // The gradients' inner product with u is that of g with the value's change along u, which is
  // J(t) v + p uv, for t = scale (uq k^T + q uk^T). The saved results are made of the other inputs,
  // and these derivatives are total, so those have none.
  static Inputs<F> second_gradients(const Record<F>& call, const Outputs<F>& u, int needed) {
    const WholeAttention own(call);
    const Tensor g = own.matrix(call.inputs[kCotangent], kQuery, 'k');
    const auto given = [&](Input input, Input side, char letter) {
      const Tensor& x = call.inputs[input];
      return own.matrix(u[input].defined() ? u[input] : own.zeros_like(x, side, letter), side,
                        letter);
    };
    const Tensor uq = given(kQuery, kQuery, 'c');
    const Tensor uk = given(kKey, kKey, 'c');
    const Tensor uv = given(kValues, kKey, 'k');
    const V slopes = own.centred(times(g, own.v_));
    const V change = own.centred((times(uq, own.k_) + times(own.q_, uk)) * own.scale_);
    const V ds = own.p_ * slopes;
    const V dp = own.p_ * change;
    const V by_scores = own.p_ * own.centred((slopes * change) + times(g, uv));
    const auto needs = [&](Input input) { return (needed >> input & 1) != 0; };
    Inputs<F> found;
    if (needs(kQuery)) {
      const V sum = times(by_scores, flipped(own.k_)) + times(ds, flipped(uk));
      found[kQuery] = own.result(sum * own.scale_, kQuery, 'c');
    }
    if (needs(kKey)) {
      const V sum = times(flipped(by_scores), flipped(own.q_)) + times(flipped(ds), flipped(uq));
      found[kKey] = own.result(sum * own.scale_, kKey, 'c');
    }
    if (needs(kValues)) found[kValues] = own.result(times(flipped(dp), flipped(g)), kKey, 'k');
    if (needs(kMask)) found[kMask] = own.by_head(by_scores, call.letter('l'));
    if (needs(kCotangent)) {
      found[kCotangent] =
          own.result(times(dp, flipped(own.v_)) + times(own.p_, flipped(uv)), kQuery, 'k');
    }
    return found;
  }

 private:
  explicit WholeAttention(const Record<F>& call)
      : call_(call),
        dtype_(F::dtype(call.inputs[kQuery])),
        q_(matrix(call.inputs[kQuery], kQuery, 'c')),
        k_(matrix(call.inputs[kKey], kKey, 'c')),
        v_(matrix(call.inputs[kValues], kKey, 'k')),
        scale_(scale()) {
    const V hidden = -portable::kInfinity<double>;
    const Size& length = call.letter('l');
    const int64_t mode = call.attributes.mode;
    V scores = by_head(times(q_, k_) * scale_, length);
    if (call.inputs[kMask].defined()) scores = scores + call.inputs[kMask];
    if ((mode & (modes::kCausalFromFirst | modes::kCausalFromLast)) != 0) {
      const Size lead = (mode & modes::kCausalFromLast) != 0 ? length - call.letter('m') : 0;
      scores = select(V(F::is_lower(call.letter('m'), length, lead, q_), 0, q_), scores, hidden);
    }
    scores = F::reshape(scores.tensor, matrices(length));
    const V peaks = largest(scores);
    const V is_blind = peaks == hidden;
    peaks_ = select(is_blind, V(), peaks);
    const Tensor finite = select(is_blind, V(), scores).tensor;
    p_ = select(is_blind, V(), F::call(op_of<formulas::Softmax>(), {finite}, {.axes = 1})[0]);
  }

  [[nodiscard]] V scale() const {
    if ((call_.attributes.mode & modes::kScalesByDepth) == 0) return call_.attributes.parameter;
    const auto known = F::known(call_.letter('c'));
    if (known) return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(*known, 1)));
    return V(1.0) / sqrt(V(F::scalar(call_.letter('c'), q_)));
  }

  static V times(const V& a, const V& b) { return times_transposed<F>(a.tensor, b.tensor); }
  static V flipped(const V& x) { return F::transposed(x.tensor); }

  [[nodiscard]] V centred(const V& x) const { return x - sum_over<F>((p_ * x).tensor, 1); }

  [[nodiscard]] V largest(const V& x) const {
    static const TensorOp& extreme = find_tensor_op("_extreme");
    if (F::known(call_.letter('l')) == 0) return {};
    return F::call(extreme, {x.tensor}, {.axes = 1})[0];
  }

  // A side is kQuery or kKey.
  [[nodiscard]] typename F::Shape matrices(const Size& columns, Input side = kQuery) const {
    const Size& groups = call_.letter('g');
    const Size heads = F::known(groups) == 0 ? 0 : call_.letter('h') / groups;
    return {call_.letter('b') * groups,
            side == kKey ? call_.letter('l') : heads * call_.letter('m'), columns};
  }
  [[nodiscard]] typename F::Shape operand(const Size& columns, Input side) const {
    return {call_.letter('b'), call_.letter(side == kKey ? 'g' : 'h'),
            call_.letter(side == kKey ? 'l' : 'm'), columns};
  }

  [[nodiscard]] Tensor matrix(const Tensor& x, Input side, char letter) const {
    return F::reshape(F::cast(x, dtype_of(Role::kStatistic, dtype_)),
                      matrices(call_.letter(letter), side));
  }
  [[nodiscard]] Tensor zeros_like(const Tensor& x, Input side, char letter) const {
    return F::expand(F::scalar(0, x), operand(call_.letter(letter), side));
  }
  [[nodiscard]] Tensor by_head(const V& x, const Size& columns, Input side = kQuery) const {
    return F::reshape(x.tensor, operand(columns, side));
  }
  [[nodiscard]] Tensor result(const V& x, Input side, char letter) const {
    return F::cast(by_head(x, call_.letter(letter), side), dtype_);
  }

  const Record<F>& call_;
  Dtype dtype_;
  Tensor q_, k_, v_;
  V scale_, peaks_, p_;
};

template <class F>
Rule<F> attention_rule() {
  return {always<15 + (7 * kFirstOutput)>,
          [](const Record<F>& call, const Outputs<F>& g, int needed) {
            Attributes attributes = call.attributes;
            attributes.wanted = needed;
            const auto& [x, y] = std::tie(call.inputs, call.outputs);
            const Outputs<F> found =
                alike(call, "_attend_backward", {x[0], x[1], x[2], x[3], g[0], y[0], y[1], y[2]},
                      attributes);
            return Inputs<F>{found[0], found[1], found[2]};
          },
          nullptr, WholeAttention<F>::value, 7};
}

template <class F>
Rule<F> attention_backward_rule() {
  using Whole = WholeAttention<F>;
  return {always<31>, Whole::second_gradients, nullptr, Whole::gradients, -1, 7};
}

}  // namespace tensorad::tensor_rules
