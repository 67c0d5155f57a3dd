// SGD and AdamW, as PyTorch defines them, in one pass. An item is a chunk of one parameter, and on
// a GPU one launch has many parameters.
#include <cmath>

#include "core/launch.h"
#include "kernels/arrays/calls.h"
#include "kernels/tensor/storage.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

constexpr int kMostParameters = kTeamThreads > 1 ? 32 : 1;

struct Parameters {
  UpdateRule rule;
  Updated of[kMostParameters];
};

// An item is a parameter.
struct CountSteps : Parameters {
  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t item, int /*count*/) const {
    double* progress = of[item].progress;
    progress[0] += 1;  // NOLINT(clang-analyzer-core.NullDereference): AdamW always has one
    progress[1] = 1 / (1 - std::pow(rule.first_decay, progress[0]));
    progress[2] = 1 / std::sqrt(1 - std::pow(rule.second_decay, progress[0]));
  }
};

template <class S>
struct Update : Parameters {
  using T = Real<S>;
  using V = Lanes<T>;
  static constexpr Dtype kWide = std::same_as<T, double> ? Dtype::kFloat64 : Dtype::kFloat32;

  Dtype dtype;
  int64_t first_item[kMostParameters + 1];

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t item, int /*count*/) const {
    int number = 0;
    while (number + 1 < kMostParameters && item >= first_item[number + 1]) ++number;
    const Updated& own = of[number];
    const int64_t offset = (item - first_item[number]) * kChunk<S>;
    const auto count = static_cast<int>(smaller<int64_t>(kChunk<S>, own.count - offset));
    const Port weights{own.weights, 0, dtype};
    const Port gradient{const_cast<void*>(own.gradient), 0, dtype};
    const Port first{own.first_moment, 0, kWide};
    const Port second{own.second_moment, 0, kWide};
    const auto raw_weights = fetch<S, S>(weights, offset, 1, count);
    const auto raw_gradient = fetch<S, S>(gradient, offset, 1, count);
    const auto raw_first = fetch<S, T>(first, offset, 1, count);
    const auto raw_second = fetch<S, T>(second, offset, 1, count);
    V w[kParts<S>];
    V m[kParts<S>];
    V v[kParts<S>];
    unrolled<kParts<S>>([&]<int kI> {
      w[kI] = widen<S, S>(weights, raw_weights, kI);
      m[kI] = widen<S, T>(first, raw_first, kI);
      v[kI] = widen<S, T>(second, raw_second, kI);
      const V g = widen<S, S>(gradient, raw_gradient, kI);
      if (rule.is_adamw) {
        adamw(g, own.progress, w[kI], m[kI], v[kI]);
      } else {
        sgd(g, w[kI], m[kI]);
      }
    });
    store<S, S>(weights, offset, 1, count, w);
    if (first.data != nullptr) store<S, T>(first, offset, 1, count, m);
    if (second.data != nullptr) store<S, T>(second, offset, 1, count, v);
  }

 private:
  TENSORAD_INLINE void sgd(V g, V& w, V& m) const {
    if (rule.weight_decay != 0) g += w * T(rule.weight_decay);
    m = (m * T(rule.first_decay)) + g;
    w = w - ((rule.is_nesterov ? g + (m * T(rule.first_decay)) : m) * T(*rule.rate));
  }

  TENSORAD_INLINE void adamw(const V& g, const double* progress, V& w, V& m, V& v) const {
    m += (g - m) * T(1 - rule.first_decay);
    v = (v * T(rule.second_decay)) + (g * g * T(1 - rule.second_decay));
    const V spread = (sqrt(v) * T(progress[2])) + T(rule.epsilon);
    w = (w * T(1 - (*rule.rate * rule.weight_decay))) - (m / spread * T(*rule.rate * progress[1]));
  }
};

}  // namespace

void update_parameters(const UpdateCall& call) {
  with_storage(call.dtype, [&]<class S> {
    for (auto rest = call.parameters; !rest.empty();) {
      const auto count = static_cast<int>(smaller<size_t>(rest.size(), kMostParameters));
      Update<S> update{{call.rule}, call.dtype};
      for (int i = 0; i < count; ++i) {
        update.of[i] = rest[i];
        update.first_item[i + 1] = update.first_item[i] + divide_up(rest[i].count, kChunk<S>);
      }
      if (call.rule.is_adamw) for_each<1>(call.context, {1, count, 1}, CountSteps{update});
      for_each<1>(call.context, {1, update.first_item[count], 8}, update);
      rest = rest.subspan(count);
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
