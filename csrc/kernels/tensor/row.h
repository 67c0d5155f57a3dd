// What the Rows of the CPU and the GPU share: the call, and the numbers that a row has one of.
#pragma once

#include "kernels/tensor/row_programs.h"
#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// A team takes rows in turn. Its sums over them are in `partials`, [outputs, teams, width].
template <class P>
struct RowJob {
  Lines lines;
  Dtype dtype;
  Port inputs[P::kInputs.size()] = {};
  Port outputs[P::kOutputs.size()] = {};
  double parameter;
  int64_t ignored;  // target
  int64_t teams = 0;
  void* partials = nullptr;

  explicit RowJob(const TensorCall& call)
      : lines(call),
        dtype(call.dtype),
        parameter(call.attributes.parameter),
        ignored(call.attributes.mode) {
    for (size_t i = 0; i < P::kInputs.size(); ++i) {
      inputs[i] = call.inputs[i].port;
      inputs[i].constant = P::kInputs[i].absent;
    }
    for (size_t k = 0; k < P::kOutputs.size(); ++k) outputs[k] = call.outputs[k].port;
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t rows() const { return lines.outer * lines.inner; }

  // Output 0 is never a sum over rows.
  template <class T>
  void allocate_partials(const Context& context) {
    if (P::kAddsUp)
      partials = context.allocate<T>((std::ssize(P::kOutputs) - 1) * teams * lines.width);
  }

  template <class T>
  [[nodiscard]] TENSORAD_HOST_INLINE T* partial(int output, int64_t team) const {
    return static_cast<T*>(partials) + ((((output - 1) * teams) + team) * lines.width);
  }

  template <class T>
  void total_partials(const Context& context) const {
    for (int k = 1; P::kAddsUp && k < std::ssize(P::kOutputs); ++k) {
      if (outputs[k].data != nullptr)
        sum_rows(context, partial<T>(k, 0), teams, lines.width, outputs[k]);
    }
  }
};

template <class S, class P>
class RowBase {
 public:
  using T = Real<S>;
  using V = Lanes<T>;

  TENSORAD_INLINE explicit RowBase(const RowJob<P>& job) : job_(job) {}

  TENSORAD_INLINE void go_to(int64_t row) {
    const int64_t inner = job_.lines.inner;
    const int64_t outer = inner == 1 ? row : row / inner;
    row_ = row;
    start_ = (outer * job_.lines.width * inner) + (row - (outer * inner));
    if constexpr (P::kTarget >= 0)
      target_ = static_cast<const int64_t*>(job_.inputs[P::kTarget].data)[row];
  }

  [[nodiscard]] TENSORAD_INLINE V width() const { return static_cast<T>(job_.lines.width); }
  [[nodiscard]] TENSORAD_INLINE V parameter() const { return static_cast<T>(job_.parameter); }
  [[nodiscard]] TENSORAD_INLINE Conditions<T> counts() const { return target_ != job_.ignored; }

  template <int kI>
  [[nodiscard]] TENSORAD_INLINE V own() const {
    return read<T>(job_.inputs[kI], row_);
  }

  template <int kI>
  [[nodiscard]] TENSORAD_INLINE V picked() const {
    constexpr bool kIsWhole = P::kInputs[kI].extent == Extent::kWhole;
    const Port& port = job_.inputs[kI];
    if (target_ < 0 || target_ >= job_.lines.width) return T(kNaN<T>);
    if (port.data == nullptr) return static_cast<T>(port.constant);
    return read<S>(port, kIsWhole ? start_ + (target_ * job_.lines.inner) : target_);
  }

 protected:
  const RowJob<P>& job_;
  int64_t row_ = 0;
  int64_t start_ = 0;
  int64_t target_ = 0;
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
