// The CPU drivers of launch.h. A row is cut into chunks by its size alone; threads take whole
// chunks, and sums are combined in chunk order. So the thread count never changes a result.
#pragma once

#include <cstring>

#include "core/call.h"
#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

#ifdef __AVX2__
inline constexpr bool kHasDualKernels = false;
#else
inline constexpr bool kHasDualKernels = true;
#endif

namespace driver {

inline constexpr int64_t kTaskCost = 1 << 15;  // less work than this is not worth a thread
inline constexpr int64_t kMaxChunks = 1024;    // in a call, unless it has more rows than that

// Asks whether the call was interrupted after about a millisecond of work, and, unless it
// waits, at the start.
class Pacer {
 public:
  Pacer(const Context& context, int64_t step_cost, bool waits = false)
      : context_(context), step_cost_(step_cost), until_look_(waits ? kCostBetweenLooks : 0) {}

  bool interrupted() {
    until_look_ -= step_cost_;
    if (until_look_ > 0 || context_.interrupted == nullptr) return false;
    until_look_ = kCostBetweenLooks;
    return context_.interrupted(context_.owner);
  }

 private:
  static constexpr int64_t kCostBetweenLooks = 1 << 20;

  const Context& context_;
  int64_t step_cost_;
  int64_t until_look_;
};

class Chunks {
 public:
  explicit Chunks(Work work) : work_(work) {
    constexpr int64_t kAlignment = 64;  // a multiple of every step
    const auto cost = larger<int64_t>(work.cost, 1);
    const int64_t most_per_row = divide_up(kMaxChunks, larger<int64_t>(work.rows, 1));
    const int64_t size = larger(divide_up(kTaskCost, cost), divide_up(work.items, most_per_row));
    size_ = divide_up(size, kAlignment) * kAlignment;
    per_row_ = larger<int64_t>(divide_up(work.items, size_), 1);
    per_task_ = divide_up(kTaskCost, (smaller(size_, work.items) + kAlignment) * cost);
  }

  [[nodiscard]] int64_t per_row() const { return per_row_; }
  [[nodiscard]] int64_t total() const { return work_.rows * per_row_; }

  // Calls body(chunk) for every chunk, in parallel.
  template <class Body>
  void run(const Context& context, const Body& body) const {
    context.run_tasks(divide_up(total(), per_task_), [&](int64_t task) {
      const int64_t end = smaller(total(), (task + 1) * per_task_);
      for (int64_t chunk = task * per_task_; chunk < end; ++chunk) body(chunk);
    });
    context.throw_if_interrupted();
  }

  // The kernel is copied so that the compiler can keep its fields in registers across stores.
  template <int kStep, class Kernel, class... Extra>
  [[gnu::flatten]] void sweep(const Context& context, int64_t chunk, const Kernel kernel,
                              Extra&... extra) const {
    const int64_t row = chunk / per_row_;
    const int64_t begin = (chunk % per_row_) * size_;
    const int64_t end = smaller(work_.items, begin + size_);
    // A short chunk does not look: a call may have millions of them.
    Pacer pacer(context, work_.cost * kStep, (end - begin) * work_.cost < kTaskCost);
    for (int64_t first = begin; first < end && !pacer.interrupted(); first += kStep) {
      kernel(row, first, static_cast<int>(smaller<int64_t>(kStep, end - first)), extra...);
    }
  }

  // Total `index` of a row, from `width` partial sums for each chunk.
  [[nodiscard]] double combine(const double* partials, int64_t width, int64_t row,
                               int64_t index) const {
    double total = 0;
    for (int64_t chunk = row * per_row_; chunk < (row + 1) * per_row_; ++chunk) {
      total += partials[(chunk * width) + index];
    }
    return total;
  }

 private:
  Work work_;
  int64_t size_;
  int64_t per_row_;
  int64_t per_task_;
};

struct Bins {
  double* totals;
  void add(int bin, double term) const { totals[bin] += term; }
};

}  // namespace driver

template <int kStep, class Kernel>
void for_each(const Context& context, Work work, const Kernel& kernel,
              size_t /*shared_bytes_per_thread*/ = 0) {
  const driver::Chunks chunks(work);
  chunks.run(context, [&](int64_t chunk) { chunks.sweep<kStep>(context, chunk, kernel); });
}

template <int kStep, class Kernel>
void sum_fixed(const Context& context, Work work, const Kernel& kernel) {
  using S = typename Kernel::Scalar;
  constexpr int kSums = Kernel::kSums;
  const driver::Chunks chunks(work);
  const bool split = chunks.per_row() > 1;
  double* partials = split ? context.allocate<double>(chunks.total() * kSums) : nullptr;
  chunks.run(context, [&](int64_t chunk) {
    if (is_skipped(kernel, chunk / chunks.per_row())) return;
    Wide<S> sums[kSums];
    chunks.sweep<kStep>(context, chunk, kernel, sums);
    double totals[kSums];
    for (int i = 0; i < kSums; ++i) totals[i] = lane_sum<S>(sums[i]);
    if (split) {
      std::memcpy(partials + (chunk * kSums), totals, sizeof(totals));
    } else {
      kernel.finish(chunk, totals);
    }
  });
  for (int64_t row = 0; split && row < work.rows; ++row) {
    if (is_skipped(kernel, row)) continue;
    double totals[kSums];
    for (int i = 0; i < kSums; ++i) totals[i] = chunks.combine(partials, kSums, row, i);
    kernel.finish(row, totals);
  }
}

template <int kStep, class Kernel>
void sum_binned(const Context& context, Work work, int bins, const Kernel& kernel) {
  const driver::Chunks chunks(work);
  auto* partials = context.allocate<double>(chunks.total() * bins);
  chunks.run(context, [&](int64_t chunk) {
    if (is_skipped(kernel, chunk / chunks.per_row())) return;
    const driver::Bins own{partials + (chunk * bins)};
    for (int bin = 0; bin < bins; ++bin) own.totals[bin] = 0;
    chunks.sweep<kStep>(context, chunk, kernel, own);
  });
  for (int64_t row = 0; row < work.rows; ++row) {
    if (is_skipped(kernel, row)) continue;
    for (int bin = 0; bin < bins; ++bin) {
      kernel.finish(row, bin, chunks.combine(partials, bins, row, bin));
    }
  }
}

template <class Scratch, class Kernel>
void for_each_team(const Context& context, int64_t tasks, int64_t cost, int64_t scratch_count,
                   const Kernel& kernel) {
  const int64_t per_team =
      larger(driver::kTaskCost / larger<int64_t>(cost, 1), tasks / driver::kMaxChunks) + 1;
  const int64_t teams = divide_up(tasks, per_team);
  auto* scratch = context.allocate<Scratch>(teams * scratch_count);
  context.run_tasks(teams, [&](int64_t team) {
    const int64_t end = smaller(tasks, (team + 1) * per_team);
    for (int64_t task = team * per_team; task < end; ++task) {
      kernel(task, scratch + (team * scratch_count));
    }
  });
}

// Indices are checked before a CPU launch, so every element of a scattered result is written.
template <class T>
void poison(const Context& /*context*/, Sink<T> /*result*/, int64_t /*rows*/) {}

}  // namespace tensorad::TENSORAD_TARGET
