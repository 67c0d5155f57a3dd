// The CPU's Row. A team is one task, and what it holds is in buffers that stay in the cache.
#pragma once

#include <algorithm>

#include "kernels/tensor/row.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S, class P>
class Row : public RowBase<S, P> {
  using Base = RowBase<S, P>;
  using Base::job_;

 public:
  using T = Real<S>;
  using V = Lanes<T>;
  static constexpr int kBuffers = 5;

  struct At {
    int64_t first;
    int count;
  };

  struct Line {
    Port port;

    [[gnu::always_inline]] V operator()(At at) const {
      return fetch<T, T>(port, at.first, 1, at.count);
    }
  };

  Row(const RowJob<P>& job, int64_t team, T* buffers) : Base(job), team_(team), buffers_(buffers) {}

  void run(int64_t row) {
    this->go_to(row);
    used_ = 0;
    P::run(*this);
  }

  template <int kI>
  Line input() {
    return line(job_.inputs[kI], this->start_, job_.lines.inner);
  }

  template <int kI>
  Line column() {
    return line(job_.inputs[kI], 0, 1);
  }

  template <class Series>
  Line hold(const Series& series) {
    const Port buffer{buffers_ + (used_++ * job_.lines.width)};
    each([&](At at) {
      const V x = series(at);
      store<T, T>(buffer, at.first, 1, at.count, &x);
    });
    return {buffer};
  }

  template <class Series>
  [[nodiscard]] V sum(const Series& series) const {
    LongSum<T> sums;
    each([&](At at) { sums.add(convert<double>(unless_past(at, series(at), V()))); });
    return static_cast<T>(lane_sum<T>(sums.total()));
  }

  template <class... Series>
  [[nodiscard]] auto sums(const Series&... series) const {
    return std::array{sum(series)...};
  }

  [[gnu::always_inline]] static V exp(const V& x) { return TENSORAD_TARGET::exp(x); }

  template <class Series>
  [[nodiscard]] V max(const Series& series) const {
    V tops = -kInfinity<T>;
    each([&](At at) {
      const V x = unless_past(at, series(at), tops);
      tops = select(x > tops, x, tops);
    });
    T top = lane(tops, 0);
    for (int i = 1; i < kChunk<S>; ++i) top = larger(top, lane(tops, i));
    return top;
  }

  [[nodiscard]] auto is_target() const {
    return [target = this->target_](At at) {
      return from_lanes<T>([](int i) { return i; }) == static_cast<T>(target - at.first);
    };
  }

  template <int kK, class Series>
  void write(const Series& series) const {
    const Port port = job_.outputs[kK];
    const int64_t start = this->start_;
    const int64_t stride = job_.lines.inner;
    if (port.data == nullptr) return;
    each([&](At at) {
      const V x = series(at);
      store<S, S>(port, start + (at.first * stride), stride, at.count, &x);
    });
  }

  template <int kK, class Series>
  void add_up(const Series& series) const {
    if (job_.outputs[kK].data == nullptr) return;
    auto* sums = job_.template partial<double>(kK, team_);
    each([&](At at) {
      Wide<T> sum{};
      std::memcpy(&sum.v, sums + at.first, at.count * sizeof(double));
      sum += convert<double>(series(at));
      std::memcpy(sums + at.first, &sum.v, at.count * sizeof(double));
    });
  }

  template <int kK>
  void give(const V& x) const {
    tensor::write<T>(job_.outputs[kK], this->row_, lane(x, 0));
  }

 private:
  template <class Body>
  [[gnu::always_inline]] void each(Body body) const {
    const int64_t width = job_.lines.width;
    int64_t first = 0;
    for (; first + kChunk<S> <= width; first += kChunk<S>) body(At{first, kChunk<S>});
    if (first < width) body(At{first, static_cast<int>(width - first)});
  }

  static V unless_past(At at, const V& x, const V& filler) {
    return at.count == kChunk<S> ? x : select(first_lanes<T>(at.count), x, filler);
  }

  Line line(const Port& port, int64_t start, int64_t stride) {
    if (port.data == nullptr) return {port};
    if (std::same_as<S, T> && stride == 1) return {{static_cast<S*>(port.data) + start}};
    return hold(
        [&](At at) { return gather<S, S>(port, start + (at.first * stride), stride, at.count); });
  }

  int64_t team_;
  T* buffers_;
  int64_t used_ = 0;
};

template <class S, class P>
TENSORAD_OUTLINE void run_team(const RowJob<P> job, int64_t team, Real<S>* buffers) {
  for (int k = 1; P::kAddsUp && k < std::ssize(P::kOutputs); ++k)
    std::fill_n(job.template partial<double>(k, team), job.lines.width, 0.0);
  Row<S, P> row(job, team, buffers);
  for (int64_t i = job.rows() * team / job.teams; i < job.rows() * (team + 1) / job.teams; ++i)
    row.run(i);
}

template <class S, class P>
void run_rows(const Context& context, RowJob<P> job) {
  constexpr int64_t kMostTeams = 64;
  const int64_t worthwhile = divide_up(job.rows() * (job.lines.width + kChunk<S>), kTaskElements);
  job.teams = smaller(smaller(job.rows(), worthwhile), kMostTeams);
  job.template allocate_partials<double>(context);
  const int64_t each = Row<S, P>::kBuffers * job.lines.width;
  auto* buffers = context.allocate<Real<S>>(job.teams * each);
  context.run_tasks(job.teams,
                    [&](int64_t team) { run_team<S>(job, team, buffers + (team * each)); });
  job.template total_partials<double>(context);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
