// A result that several parts of a launch each add to, in a fixed order.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

// Part p of batch entry b writes all of row `b * parts + p` of sink(), and add_up() totals the
// parts. A single part writes the result itself.
template <class T>
class PartialSums {
 public:
  PartialSums(const Call& call, int position, int64_t parts)
      : result_(Sink<T>::of(call.results[position])), partials_(result_), parts_(parts) {
    if (result_ && parts != 1) {
      partials_.data = call.context.allocate<T>(call.batch * parts * result_.batch_stride);
    }
  }

  // For a result that is written through indices.
  [[nodiscard]] Sink<T> poisoned_sink(const Call& call) const {
    poison(call.context, partials_, call.batch * parts_);
    return partials_;
  }

  [[nodiscard]] Sink<T> sink() const { return partials_; }

  void add_up(const Call& call) const {
    if (!result_ || parts_ == 1) return;
    for_each<1>(call.context, {call.batch, result_.batch_stride, 1 + (parts_ / 4)}, *this);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t index, int /*count*/) const {
    double total = 0;
    for (int64_t part = 0; part < parts_; ++part) {
      total += partials_.row((row * parts_) + part).data[index];
    }
    result_.row(row).set(index, total);
  }

 private:
  Sink<T> result_;
  Sink<T> partials_;
  int64_t parts_;
};

}  // namespace tensorad::TENSORAD_TARGET
