// Attention's passes for halves on sm_90a. Their maths is that of attention_passes.h.
#pragma once

#include "kernels/tensor/attention_lanes.cuh"

namespace tensorad::cuda::tensor {

// A stage has a tile of keys and the values of the tile before. Those are added up while the new
// scores become weights.
template <Math kHalf, int kSide>
struct HopperForward : Attention {
  using Lane = AttentionLane<kHalf, kSide, true>;
  struct Stage {
    typename Lane::Tile keys, values;
  };
  struct Memory {
    typename Lane::Own queries;
    Ring<Stage, 3> ring;
  };

  AttentionTasks plan;
  Attended<Half> outputs;
  BoxMap key_tiles, value_tiles;

  explicit HopperForward(const TensorCall& call)
      : Attention(call),
        plan(tasks_of_blocks(*this, queries.rows, length)),
        outputs(call, *this, plan),
        key_tiles(call.inputs[1], {depth, length, groups, batch}, Lane::kTile),
        value_tiles(call.inputs[2], {width, length, groups, batch}, Lane::kTile) {}

  TENSORAD_INLINE void send(const AttentionTasks::Task& task, Memory& memory,
                            unsigned& turn) const {
    Sweep<true> sweep(*this, task);
    const int end = sweep.end;
    if (sweep.begin < end) sweep.end += Lane::kTile;
    sweep.each([&](int /*head*/, int first) {
      const unsigned bytes = sizeof(Stage::keys) * ((first < end) + (first > sweep.begin));
      memory.ring.fill(turn++, bytes, [&](Stage& stage, uint64_t& arrived) {
        if (first < end)
          send_for_tile(stage.keys, arrived, key_tiles, first, task.group, task.sample);
        if (first > sweep.begin)
          send_for_tile(stage.values, arrived, value_tiles, first - Lane::kTile, task.group,
                        task.sample);
      });
    });
  }

  TENSORAD_INLINE void hold(const AttentionTasks::Task& task, Memory& memory, int warp) const {
    Lane(*this, task, warp).hold(queries, memory.queries);
  }

  template <class Next>
  TENSORAD_INLINE void work(const AttentionTasks::Task& task, Memory& memory, int warp,
                            unsigned& turn, Next next) const {
    const Sweep<true> sweep(*this, task);
    const Lane lane(*this, task, warp);
    typename Lane::Sums sums = {};
    typename Lane::Weights weights;
    float peaks[] = {-kInfinity<float>, -kInfinity<float>};
    float totals[2] = {};  // of the lane's own columns
    float kept[2];
    const auto weigh = [&](typename Lane::Scores& x, int first) {
      lane.score(x, 0, first);
      float tops[] = {peaks[0], peaks[1]};
      Lane::each_score([&]<int kI> { tops[kI / 2 % 2] = fmaxf(tops[kI / 2 % 2], x[kI]); });
      unrolled<2>([&]<int kI> {
        const float top = across_row(tops[kI], [](float a, float b) { return fmaxf(a, b); });
        tops[kI] = finite_peak(top);
        kept[kI] = quick_exp(peaks[kI] - tops[kI]);
        peaks[kI] = top;
        totals[kI] *= kept[kI];
      });
      Lane::each_score(
          [&]<int kI> { totals[kI / 2 % 2] += x[kI] = quick_exp(x[kI] - tops[kI / 2 % 2]); });
    };

    if (sweep.begin < sweep.end) {
      {
        typename Lane::Scores x;
        const Stage& stage = memory.ring.await(turn);
        take_turn(warp);
        open_batch();
        lane.start_dots(x, memory.queries, stage.keys);
        pass_turn(warp);
        await_batches<0>(x);
        memory.ring.release(turn++);
        weigh(x, sweep.begin);
        Lane::narrow(x, weights);
      }
      for (int first = sweep.begin + Lane::kTile; first < sweep.end; first += Lane::kTile) {
        typename Lane::Scores x;
        const Stage& stage = memory.ring.await(turn);
        take_turn(warp);
        open_batch(sums, weights);
        lane.start_dots(x, memory.queries, stage.keys);
        Lane::start_adding(sums, weights, stage.values);
        pass_turn(warp);
        await_batches<1>(x);
        weigh(x, first);
        pin(x);
        await_batches<0>(sums, weights);
        memory.ring.release(turn++);
        unrolled<kSide / 2>([&]<int kI> { sums[kI] *= kept[kI / 2 % 2]; });
        Lane::narrow(x, weights);
      }
      const Stage& stage = memory.ring.await(turn);
      open_batch(sums, weights);
      Lane::start_adding(sums, weights, stage.values);
      await_batches<0>(sums);
      memory.ring.release(turn++);
    }
    next();

    float factors[2];
    unrolled<2>([&]<int kI> {
      float total = across_row(totals[kI], std::plus());
      factors[kI] = outputs.finish(peaks[kI], total);
      lane.put(outputs.peaks, task.split, kI, peaks[kI]);
      lane.put(outputs.shares, task.split, kI, total);
    });
    lane.put(outputs.result, task.split, sums, {factors[0], factors[1]});
  }
};

// What the backward passes need of a tile of one head's queries. Those beyond the end have no
// share.
struct alignas(16) QueryStatistics {
  static constexpr int kCount = Sweep<false>::kTile;

  float peaks[kCount], log_shares[kCount], slopes[kCount];
};

// Eight threads own a query, and a row of the launch is a head of a sample.
struct GatherStatistics {
  static constexpr int kThreadsOfQuery = 8;

  Array cotangents, result, peaks, shares;
  int64_t heads, positions, width, tiles;
  QueryStatistics* statistics;

  TENSORAD_INLINE void operator()(int64_t pair, int64_t item, int /*count*/) const {
    const int64_t position = item / kThreadsOfQuery;
    QueryStatistics& own = statistics[(pair * tiles) + (position / QueryStatistics::kCount)];
    const int64_t head = take(pair, heads);
    const auto start = [&](const Array& x) {
      return (pair * x.strides[3]) + (head * x.strides[2]) + (position * x.strides[1]);
    };
    const bool exists = position < positions;
    float slope = 0;
    for (int column = item % kThreadsOfQuery * 8; exists && column < width;
         column += 8 * kThreadsOfQuery) {
      const auto chunk = [&](const Array& x) {
        return fetch<Half, Half>(x.port, start(x) + (column * x.strides[0]), x.strides[0],
                                 static_cast<int>(smaller<int64_t>(width - column, 8)));
      };
      const auto g = chunk(cotangents);
      const auto y = chunk(result);
      unrolled<8>([&]<int kI> {
        slope += widened<float>(g.of[kI], result.port.dtype) *
                 widened<float>(y.of[kI], result.port.dtype);
      });
    }
    slope = across_row(slope + __shfl_xor_sync(kWholeWarp, slope, 4), std::plus());
    if (item % kThreadsOfQuery != 0) return;
    const int64_t i = position % QueryStatistics::kCount;
    own.peaks[i] = exists ? read<float>(peaks.port, start(peaks)) : 0;
    own.log_shares[i] = log2f(exists ? read<float>(shares.port, start(shares)) : 0);
    own.slopes[i] = slope;
  }
};

template <Math kHalf, int kSide, bool kOwnsQueries>
struct HopperBackward : Attention {
  using Lane = AttentionLane<kHalf, kSide, kOwnsQueries>;
  static constexpr int kStages = kOwnsQueries && kSide == 128 ? 2 : 4;
  struct Stage {
    typename Lane::Tile deep, wide;  // keys and values, or queries and cotangents
    QueryStatistics statistics;
  };
  struct Memory {
    typename Lane::Own deep, wide;
    Ring<Stage, kStages, !kOwnsQueries> ring;
  };

  AttentionTasks plan;
  GroupRows cotangents;
  SplitRows<Half> by_own, by_values;
  const QueryStatistics* statistics;
  int64_t tiles_of_head;
  BoxMap deep_tiles, wide_tiles;

  HopperBackward(const TensorCall& call, const Attention& job, const GatherStatistics& gathered)
      : Attention(job),
        plan(kOwnsQueries ? tasks_of_blocks(*this, queries.rows, length)
                          : tasks_of_blocks(*this, length, positions)),
        cotangents(by_query(call.inputs[kCotangent], width)),
        by_own(call.context, *this, plan,
               kOwnsQueries ? by_query(call.outputs[0], depth) : by_key(call.outputs[1], depth)),
        by_values(call.context, *this, plan,
                  by_key(kOwnsQueries ? Array() : call.outputs[2], width)),
        statistics(gathered.statistics),
        tiles_of_head(gathered.tiles),
        deep_tiles(passing(call, kOwnsQueries ? 1 : 0, depth)),
        wide_tiles(passing(call, kOwnsQueries ? 2 : kCotangent, width)) {}

  [[nodiscard]] BoxMap passing(const TensorCall& call, int input, int64_t columns) const {
    return {
        call.inputs[input],
        {columns, kOwnsQueries ? length : positions, kOwnsQueries ? groups : groups * heads, batch},
        Lane::kTile};
  }

  [[nodiscard]] TENSORAD_INLINE const QueryStatistics* statistics_of(
      const AttentionTasks::Task& task, int64_t head) const {
    return statistics + (((((task.sample * groups) + task.group) * heads) + head) * tiles_of_head);
  }

  TENSORAD_INLINE void send(const AttentionTasks::Task& task, Memory& memory,
                            unsigned& turn) const {
    constexpr unsigned kBytes =
        (2 * sizeof(Stage::deep)) + (kOwnsQueries ? 0 : sizeof(QueryStatistics));
    const int first_head = kOwnsQueries ? task.group : task.group * heads;
    const int sample = task.sample;
    const QueryStatistics* of_group = statistics_of(task, 0);
    Sweep<kOwnsQueries>(*this, task).each([&](int head, int first) {
      memory.ring.fill(turn++, kBytes, [&](Stage& stage, uint64_t& arrived) {
        send_for_tile(stage.deep, arrived, deep_tiles, first, first_head + head, sample);
        send_for_tile(stage.wide, arrived, wide_tiles, first, first_head + head, sample);
        if (!kOwnsQueries)
          load_run(stage.statistics, arrived,
                   of_group + (head * tiles_of_head) + (first / Lane::kTile));
      });
    });
  }

  TENSORAD_INLINE void hold(const AttentionTasks::Task& task, Memory& memory, int warp) const {
    const Lane lane(*this, task, warp);
    lane.hold(kOwnsQueries ? queries : keys, memory.deep);
    lane.hold(kOwnsQueries ? cotangents : values, memory.wide);
  }

  template <class Next>
  TENSORAD_INLINE void work(const AttentionTasks::Task& task, Memory& memory, int warp,
                            unsigned& turn, Next next) const {
    const Lane lane(*this, task, warp);
    float3 of_rows[2] = {};  // the statistics, if the rows are queries
    unrolled<kOwnsQueries ? 2 : 0>([&]<int kI> {
      int64_t position = smaller<int64_t>(lane.row(kI), queries.rows - 1);
      const int64_t head = take(position, heads);
      const int64_t i = take(position, QueryStatistics::kCount);
      const QueryStatistics& own = statistics_of(task, head)[position];
      of_rows[kI] = {own.peaks[i], own.log_shares[i], own.slopes[i]};
    });
    typename Lane::Sums deep_sums = {};
    typename Lane::Sums wide_sums = {};

    Sweep<kOwnsQueries>(*this, task).each([&](int head, int first) {
      typename Lane::Scores x, by_weights;
      const Stage& stage = memory.ring.await(turn);
      take_turn(warp);
      open_batch();
      lane.start_dots(x, memory.deep, stage.deep);
      lane.start_dots(by_weights, memory.wide, stage.wide);
      pass_turn(warp);
      const auto statistic = [&](int i) {
        if constexpr (kOwnsQueries) return of_rows[i / 2 % 2];
        const auto pick = [&](const float* row) {
          return reinterpret_cast<const Packed<float, 2>*>(row + fragment_column(i - (i % 2)))
              ->of[i % 2];
        };
        const QueryStatistics& own = stage.statistics;
        return float3{pick(own.peaks), pick(own.log_shares), pick(own.slopes)};
      };
      await_batches<1>(x);
      lane.score(x, head, first);
      Lane::each_score([&]<int kI> {
        const auto [peak, log_share, slope] = statistic(kI);
        x[kI] = quick_exp2(((x[kI] - peak) * float(kLog2E)) + log_share);
      });
      pin(x);
      await_batches<0>(by_weights);
      Lane::each_score(
          [&]<int kI> { by_weights[kI] = (by_weights[kI] - statistic(kI).z) * x[kI]; });
      typename Lane::Weights weights, by_scores;
      Lane::narrow(by_weights, by_scores);
      if constexpr (kOwnsQueries) {
        open_batch(deep_sums, by_scores);
        Lane::start_adding(deep_sums, by_scores, stage.deep);
        await_batches<0>(deep_sums);
      } else {
        Lane::narrow(x, weights);
        open_batch(deep_sums, by_scores, wide_sums, weights);
        Lane::start_adding(deep_sums, by_scores, stage.deep);
        Lane::start_adding(wide_sums, weights, stage.wide);
        await_batches<0>(deep_sums, wide_sums);
      }
      memory.ring.release(turn++);
    });
    next();
    const auto factor = static_cast<float>(scale);
    lane.put(by_own, task.split, deep_sums, {factor, factor});
    if constexpr (!kOwnsQueries) lane.put(by_values, task.split, wide_sums, {1, 1});
  }

  void run(const Context& context) const {
    launch_pass(context, *this);
    by_own.add_up(context, plan.splits);
    by_values.add_up(context, plan.splits);
  }
};

inline bool suits_hopper(const Attention& job) {
  const auto fits = [](int64_t size, int64_t most) { return size > 0 && size <= most; };
  return job.queries.port.dtype <= Dtype::kBFloat16 && fits(job.depth, 128) &&
         fits(job.width, 128) && fits(job.queries.rows, kMostBoxedSize / 2) &&
         fits(job.length, kMostBoxedSize / 2) &&
         fits(job.batch * job.groups * job.heads,
              kMostBoxedSize / divide_up(larger(job.positions, job.length), kOwnRows)) &&
         has_warpgroups(attention_kernel<HopperForward<Math::kFloat16, 128>>);
}

inline void attend_on_hopper(const TensorCall& call) {
  with_sides(Attention(call), [&]<Math kHalf, int kSide> {
    const HopperForward<kHalf, kSide> pass(with_whole_rows(call, 3));
    launch_pass(call.context, pass);
    pass.outputs.join(call.context);
  });
}

inline void attention_gradients_on_hopper(const TensorCall& given) {
  const TensorCall call = with_whole_rows(given, 4);
  const Attention job(call);
  const int64_t heads = job.groups * job.heads;
  const int64_t tiles = divide_up(job.positions, QueryStatistics::kCount);
  const GatherStatistics gather{call.inputs[kCotangent],
                                call.inputs[kResult],
                                call.inputs[kPeaks],
                                call.inputs[kShares],
                                heads,
                                job.positions,
                                job.width,
                                tiles,
                                call.context.allocate<QueryStatistics>(job.batch * heads * tiles)};
  for_each<1>(
      call.context,
      {job.batch * heads, tiles * QueryStatistics::kCount * GatherStatistics::kThreadsOfQuery, 1},
      gather);
  with_sides(job, [&]<Math kHalf, int kSide> {
    const Attributes& asked = call.attributes;
    if (asked.wants(0)) HopperBackward<kHalf, kSide, true>(call, job, gather).run(call.context);
    if (asked.wants(1) || asked.wants(2))
      HopperBackward<kHalf, kSide, false>(call, job, gather).run(call.context);
  });
}

}  // namespace tensorad::cuda::tensor
