// Attention's passes in plain arithmetic. Forward, a query keeps the peak of its scores so far and
// the total of its weights, and rescales its sums as the peak rises. Backward, the weights are made
// again from those two: once for the queries' gradient and once for those of keys and values, so
// that no two teams add to one place.
#pragma once

#include "kernels/tensor/attention_tiles.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
struct Forward : Attention {
  using T = Real<S>;
  using Team = AttentionTeam<T, true>;
  using V = Lanes<T>;

  Attended<S> outputs;

  [[nodiscard]] int64_t scratch_count() const {
    const int64_t columns = pitch_of(depth) + pitch_of(width);
    return Team::scratch_count(columns + pitch_of(1), columns);
  }

  TENSORAD_OUTLINE void run(const AttentionTasks::Task& task, T* scratch) const {
    Team team(*this, task, scratch);
    const auto key_tile = team.new_tile(depth);
    const auto value_tile = team.new_tile(width);
    const auto single = team.new_tile(1);
    const auto own = team.template hold<S>(queries, key_tile);
    const auto sums = team.new_sums(width);
    V peak[Team::kSets];
    V total[Team::kSets] = {};
    for (V& each : peak) each = -kInfinity<T>;

    const auto fill = [&](int64_t first) {
      team.template stage<S>(keys, first, key_tile);
      team.template stage<S>(values, first, value_tile);
    };
    team.sweep(fill, [&](int set, int64_t first) {
      typename Team::Scores x;
      team.score(own, set, key_tile, first, x);
      V top = peak[set];
      Team::each_row([&](int row) { top = select(x[row] > top, x[row], top); });
      const V base = finite_peak(top);
      const V kept = Team::weight(peak[set] - base);
      V added{};
      Team::each_row([&](int row) { added += x[row] = Team::weight(x[row] - base); });
      peak[set] = top;
      total[set] = (total[set] * kept) + added;
      Team::add_rows(x, value_tile, sums, set, kept);
    });

    for (int set = 0; set < team.sets(); ++set) {
      const V factor = outputs.finish(peak[set], total[set]);
      team.put(outputs.result, set, value_tile,
               [&](int64_t column) { return sums.at(set, column) * factor; });
      team.put(outputs.peaks, set, single, [&](int64_t /*column*/) { return peak[set]; });
      team.put(outputs.shares, set, single, [&](int64_t /*column*/) { return total[set]; });
    }
  }
};

// With p the weights and g the result's cotangent, that of a score is p (g.v - g.result).
template <class S, bool kOwnsQueries>
struct Backward : Attention {
  using T = Real<S>;
  using Team = AttentionTeam<T, kOwnsQueries>;
  using V = Lanes<T>;
  static constexpr int kStatistics = 3;

  GroupRows cotangents;
  GroupRows statistics[kStatistics];  // the peaks, the shares and g.result
  SplitRows<S> by_own, by_values;

  [[nodiscard]] int64_t scratch_count() const {
    const int64_t columns = pitch_of(depth) + pitch_of(width);
    const int64_t singles = kStatistics * pitch_of(1);
    return Team::scratch_count(columns + singles, (2 * columns) + singles);
  }

  TENSORAD_OUTLINE void run(const AttentionTasks::Task& task, T* scratch) const {
    Team team(*this, task, scratch);
    const auto deep_tile = team.new_tile(depth);
    const auto wide_tile = team.new_tile(width);
    const auto own_deep = team.template hold<S>(kOwnsQueries ? queries : keys, deep_tile);
    const auto own_wide = team.template hold<S>(kOwnsQueries ? cotangents : values, wide_tile);
    const auto deep_sums = team.new_sums(depth);
    const auto wide_sums = team.new_sums(kOwnsQueries ? 0 : width);
    typename Team::Tile passing[kStatistics];
    typename Team::Held held[kStatistics] = {};
    unrolled<kStatistics>([&]<int kI> {
      passing[kI] = team.new_tile(1);
      if (kOwnsQueries) held[kI] = team.template hold<T>(statistics[kI], passing[kI]);
    });

    const auto fill = [&](int64_t first) {
      team.template stage<S>(kOwnsQueries ? keys : queries, first, deep_tile);
      team.template stage<S>(kOwnsQueries ? values : cotangents, first, wide_tile);
      unrolled<kOwnsQueries ? 0 : kStatistics>(
          [&]<int kI> { team.template stage<T>(statistics[kI], first, passing[kI]); });
    };
    team.sweep(fill, [&](int set, int64_t first) {
      const auto statistic = [&](int i, int row) {
        return kOwnsQueries ? held[i].at(set, 0) : V(*passing[i].row(row));
      };
      typename Team::Scores x;
      team.score(own_deep, set, deep_tile, first, x);
      Team::each_row(
          [&](int row) { x[row] = Team::weight(x[row] - statistic(0, row)) * statistic(1, row); });
      if (by_values.is_wanted()) Team::add_rows(x, wide_tile, wide_sums, set);
      if (!by_own.is_wanted()) return;
      typename Team::Scores by_weights;
      Team::dots(own_wide, set, wide_tile, width, by_weights);
      Team::each_row([&](int row) {
        x[row] *= (by_weights[row] - statistic(2, row)) * static_cast<T>(scale);
      });
      Team::add_rows(x, deep_tile, deep_sums, set);
    });
    for (int set = 0; set < team.sets(); ++set) {
      team.put(by_own, set, deep_tile, [&](int64_t column) { return deep_sums.at(set, column); });
      team.put(by_values, set, wide_tile,
               [&](int64_t column) { return wide_sums.at(set, column); });
    }
  }
};

// g.result, for each query. It rounds as g.v does, so a query with one key has no gradient at all.
template <class S>
struct MeanSlopes : Attention {
  using T = Real<S>;
  using Team = AttentionTeam<T, true>;

  GroupRows cotangents, result, slopes;

  [[nodiscard]] int64_t scratch_count() const {
    return Team::scratch_count(pitch_of(width) + pitch_of(1), 2 * pitch_of(width));
  }

  TENSORAD_OUTLINE void run(const AttentionTasks::Task& task, T* scratch) const {
    Team team(*this, task, scratch);
    const auto way = team.new_tile(width);
    const auto single = team.new_tile(1);
    const auto g = team.template hold<S>(cotangents, way);
    const auto y = team.template hold<S>(result, way);
    for (int set = 0; set < team.sets(); ++set) {
      Lanes<T> slope;
      Team::template dots_with<1>(g, set, width, &slope,
                                  [&](int /*i*/, int64_t column) { return y.at(set, column); });
      team.template put<T>(slopes, set, single, [&](int64_t /*column*/) { return slope; });
    }
  }
};

template <class S>
Array mean_slopes(const TensorCall& call, const Attention& job) {
  const int64_t of_sample = job.groups * job.queries.rows;
  const Array slopes{{call.context.allocate<Real<S>>(job.batch * of_sample)},
                     {0, 1, job.positions, of_sample}};
  run_pass<Real<S>>(
      call.context, tasks_of_teams(job, job.queries.rows, 0),
      MeanSlopes<S>{job, job.by_query(call.inputs[kCotangent], job.width),
                    job.by_query(call.inputs[kResult], job.width), job.by_query(slopes, 1)});
  return slopes;
}

template <class S, bool kOwnsQueries>
void run_backward(const TensorCall& call, const Attention& job, const Array& slopes,
                  const GroupRows& by_own, const GroupRows& by_values) {
  if (by_own.port.data == nullptr && by_values.port.data == nullptr) return;
  const AttentionTasks plan =
      tasks_of_teams(job, by_own.rows, kOwnsQueries ? job.length : job.queries.rows);
  const Backward<S, kOwnsQueries> pass{
      job,
      job.by_query(call.inputs[kCotangent], job.width),
      {job.by_query(call.inputs[kPeaks], 1), job.by_query(call.inputs[kShares], 1),
       job.by_query(slopes, 1)},
      {call.context, job, plan, by_own},
      {call.context, job, plan, by_values}};
  run_pass<Real<S>>(call.context, plan, pass);
  pass.by_own.add_up(call.context, plan.splits);
  pass.by_values.add_up(call.context, plan.splits);
}

template <class S>
void attend_by_teams(const TensorCall& call) {
  const Attention job(call);
  const AttentionTasks plan = tasks_of_teams(job, job.queries.rows, job.length);
  const Forward<S> pass{job, {call, job, plan}};
  run_pass<Real<S>>(call.context, plan, pass);
  pass.outputs.join(call.context);
}

template <class S>
void attention_gradients_by_teams(const TensorCall& call) {
  const Attention job(call);
  const Array slopes = mean_slopes<S>(call, job);
  run_backward<S, true>(call, job, slopes, job.by_query(call.outputs[0], job.depth),
                        job.by_key({}, 0));
  run_backward<S, false>(call, job, slopes, job.by_key(call.outputs[1], job.depth),
                         job.by_key(call.outputs[2], job.width));
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
