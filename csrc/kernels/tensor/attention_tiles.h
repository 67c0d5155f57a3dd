// The steps of attention in plain arithmetic, on every target. A lane owns a row of one side,
// queries or keys, and a team holds a few sets of such lanes. The other side passes by in tiles,
// which the team widens into its scratch memory once for all its sets.
#pragma once

#include "core/launch.h"
#include "kernels/tensor/attention_splits.h"

namespace tensorad::TENSORAD_TARGET::tensor {

inline constexpr int kTileRows = 32;
inline constexpr int kRowsOfTeam = kTeamThreads > 1 ? kTeamThreads : 128;

// Rows of scratch memory are a whole number of chunks.
TENSORAD_HOST_INLINE constexpr int64_t pitch_of(int64_t columns) {
  return divide_up(columns, 16) * 16;
}

inline constexpr int64_t kMostAttentionTeams = kTeamThreads > 1 ? 1024 : 32;

inline AttentionTasks tasks_of_teams(const Attention& job, int64_t rows, int64_t others) {
  return {job, rows, others, kRowsOfTeam, kMostAttentionTeams};
}

template <class T, bool kOwnsQueries>
class AttentionTeam {
 public:
  using V = Lanes<T>;
  using Scores = V[kTileRows];  // of each lane's row against a tile
  static constexpr int kSetRows = kTeamThreads * kWidth<T>;
  static constexpr int kSets = kRowsOfTeam / kSetRows;

  // Rows of the other side.
  struct Tile {
    T* data;
    int64_t pitch;

    [[nodiscard]] TENSORAD_INLINE T* row(int i) const { return data + (i * pitch); }
  };

  // The lanes' own rows.
  struct Held {
    V* data;
    int64_t pitch;

    [[nodiscard]] TENSORAD_INLINE V& at(int set, int64_t column) const {
      return data[((set * pitch) + column) * kTeamThreads];
    }
  };

  // For that many columns of tiles and of held rows, in all.
  static int64_t scratch_count(int64_t in_tiles, int64_t held) {
    return (kTileRows * (in_tiles + kTileRows)) + (kRowsOfTeam * held);
  }

  TENSORAD_INLINE AttentionTeam(const Attention& job, const AttentionTasks::Task& task, T* scratch)
      : job_(job), task_(task), free_(scratch), mask_(new_tile(kTileRows)) {}

  TENSORAD_INLINE Tile new_tile(int64_t columns) {
    const Tile tile{free_, pitch_of(columns)};
    free_ += kTileRows * tile.pitch;
    return tile;
  }

  TENSORAD_INLINE Held new_held(int64_t columns) {
    const Held held{reinterpret_cast<V*>(free_) + team_rank(0), pitch_of(columns)};
    free_ += kRowsOfTeam * held.pitch;
    return held;
  }

  TENSORAD_INLINE Held new_sums(int64_t columns) {
    const Held sums = new_held(columns);
    for (int64_t column = 0; column < sets() * sums.pitch; ++column) sums.at(0, column) = V();
    return sums;
  }

  [[nodiscard]] TENSORAD_INLINE int sets() const {
    return static_cast<int>(divide_up(task_.own.end - task_.own.begin, kSetRows));
  }

  // Calls fill(first) for each tile that the task sees, and then meet(set, first) for each set that
  // sees it.
  template <class Fill, class Meet>
  TENSORAD_INLINE void sweep(Fill fill, Meet meet) const {
    const Stretch all = seen_by_any(task_.own);
    const int64_t end = smaller(all.end, task_.others.end);
    for (int64_t first = larger(all.begin / kTileRows * kTileRows, task_.others.begin); first < end;
         first += kTileRows) {
      fill(first);
      for (int set = 0; set < sets(); ++set) {
        const Stretch seen = seen_by_any(rows_of(set));
        if (seen.begin < first + kTileRows && first < seen.end) meet(set, first);
      }
    }
  }

  // Rows past the operand's end are zeros.
  template <class E>
  TENSORAD_INLINE void stage(const GroupRows& x, int64_t first, const Tile& tile,
                             int rows = kTileRows, int64_t first_column = 0) const {
    each_chunk<E>(x, first, tile, rows, first_column, [&](V* parts, int64_t offset, int count) {
      if (count > 0) {
        const auto raw = fetch<E, E>(x.port, offset, x.column_stride, count);
        unrolled<kParts<E>>([&]<int kI> { parts[kI] = widen<E, E>(x.port, raw, kI); });
      } else {
        unrolled<kParts<E>>([&]<int kI> { parts[kI] = V(); });
      }
    });
  }

  // The task's own rows of an operand, by way of a tile that is as wide.
  template <class E>
  TENSORAD_INLINE Held hold(const GroupRows& x, const Tile& way) {
    const Held held = new_held(x.columns);
    for (int set = 0; set < sets(); ++set) {
      stage<E>(x, rows_of(set).begin, way, kSetRows);
      for (int64_t column = 0; column < x.columns; ++column)
        held.at(set, column) = from_lanes<T>([&](int i) { return way.row(team_rank(i))[column]; });
    }
    return held;
  }

  // Writes value(column) for a set's rows.
  template <class E, class Value>
  TENSORAD_INLINE void put(const GroupRows& x, int set, const Tile& way, Value value) const {
    team_sync();
    for (int64_t column = 0; column < divide_up(x.columns, kChunk<E>) * kChunk<E>; ++column) {
      const V own = column < x.columns ? value(column) : V();  // chunks are read whole
      for (int i = 0; i < kWidth<T>; ++i) way.row(team_rank(i))[column] = lane(own, i);
    }
    each_chunk<E>(x, rows_of(set).begin, way, kSetRows, 0,
                  [&](const V* parts, int64_t offset, int count) {
                    if (count > 0) store<E, E>(x.port, offset, x.column_stride, count, parts);
                  });
  }

  template <class S, class Value>
  TENSORAD_INLINE void put(const SplitRows<S>& target, int set, const Tile& way,
                           Value value) const {
    target.put(task_.split, [&]<class E>(const GroupRows& x) { put<E>(x, set, way, value); });
  }

  // The products of each lane's row with each of the tile's.
  TENSORAD_INLINE static void dots(const Held& own, int set, const Tile& tile, int64_t columns,
                                   Scores& products) {
    unrolled<kTileRows / kBlock>([&]<int kFirst> {
      const T* rows = tile.row(kFirst * kBlock);
      dots_with<kBlock>(own, set, columns, products + (kFirst * kBlock),
                        [&](int i, int64_t column) { return rows[(i * tile.pitch) + column]; });
    });
  }

  // With kCount rows, whose elements are other(i, column). Short stretches keep the rounding small.
  template <int kCount, class Other>
  TENSORAD_INLINE static void dots_with(const Held& own, int set, int64_t columns, V* products,
                                        Other other) {
    constexpr int64_t kStretch = 64;
    unrolled<kCount>([&]<int kI> { products[kI] = V(); });
    for (int64_t first = 0; first < columns; first += kStretch) {
      V sums[kCount] = {};
      const int64_t end = smaller(columns, first + kStretch);
      for (int64_t column = first; column < end; ++column) {
        const V x = own.at(set, column);
        unrolled<kCount>([&]<int kI> { sums[kI] += x * other(kI, column); });
      }
      unrolled<kCount>([&]<int kI> { products[kI] += sums[kI]; });
    }
  }

  // sums = sums * kept + the tile's rows, weighted.
  TENSORAD_INLINE static void add_rows(const Scores& weights, const Tile& tile, const Held& sums,
                                       int set, const V& kept = T(1)) {
    for (int64_t first = 0; first < tile.pitch; first += kBlock) {
      V part[kBlock] = {};
      each_row([&](int row) {
        unrolled<kBlock>([&]<int kI> { part[kI] += weights[row] * tile.row(row)[first + kI]; });
      });
      unrolled<kBlock>([&]<int kI> {
        V& sum = sums.at(set, first + kI);
        sum = (sum * kept) + part[kI];
      });
    }
  }

  // Scaled and masked. What a lane does not see is minus infinity.
  TENSORAD_INLINE void score(const Held& own, int set, const Tile& tile, int64_t first,
                             Scores& scores) const {
    dots(own, set, tile, job_.depth, scores);
    const Stretch rows = rows_of(set);
    const auto scale = static_cast<T>(job_.scale);
    if (job_.mask.port.data == nullptr) {
      each_row([&](int row) { scores[row] *= scale; });
    } else if constexpr (kOwnsQueries) {
      stage<T>(job_.mask, rows.begin, mask_, kSetRows, first);
      each_row([&](int row) {
        const V bias = from_lanes<T>([&](int i) { return mask_.row(team_rank(i))[row]; });
        scores[row] = (scores[row] * scale) + bias;
      });
    } else {
      stage<T>(job_.mask, first, mask_, kTileRows, rows.begin);
      each_row([&](int row) {
        const V bias = reinterpret_cast<const V*>(mask_.row(row))[team_rank(0)];
        scores[row] = (scores[row] * scale) + bias;
      });
    }
    if (seen_by(rows.end - 1).begin <= first && first + kTileRows <= seen_by(rows.begin).end)
      return;
    const auto place = [&](int64_t Stretch::* end) {
      return from_lanes<T>([&](int i) {
        const int64_t row = seen_by(rows.begin + team_rank(i)).*end - first;
        return smaller<int64_t>(larger<int64_t>(row, 0), kTileRows);
      });
    };
    const V begin = place(&Stretch::begin);
    const V end = place(&Stretch::end);
    each_row([&](int row) {
      const V at = static_cast<T>(row);
      scores[row] = select(begin <= at && at < end, scores[row], V(-kInfinity<T>));
    });
  }

  // exp(x) for x at most 0. A subnormal weight would slow the CPU's products, so it is zero.
  TENSORAD_INLINE static V weight(const V& x) {
    const auto counts = !(x < T(sizeof(T) == 4 ? -80 : -700));
    return keep(counts, exp(keep(counts, x)));
  }

  template <class Body>
  TENSORAD_INLINE static void each_row(Body body) {
    TENSORAD_UNROLL_BY(kTileRows)  // so that a GPU keeps scores in registers
    for (int row = 0; row < kTileRows; ++row) body(row);
  }

 private:
  static constexpr int kBlock = 8;  // sums that stay in registers

  [[nodiscard]] TENSORAD_INLINE Stretch rows_of(int set) const {
    const int64_t first = task_.own.begin + (int64_t{set} * kSetRows);
    return {first, smaller(first + kSetRows, task_.own.end)};
  }
  [[nodiscard]] TENSORAD_INLINE Stretch seen_by(int64_t row) const {
    return job_.seen<kOwnsQueries>(row);
  }
  [[nodiscard]] TENSORAD_INLINE Stretch seen_by_any(const Stretch& rows) const {
    return {seen_by(rows.begin).begin, seen_by(rows.end - 1).end};
  }

  // Calls visit(parts, offset, count) for each chunk of a tile, with its place in the operand and
  // its elements there. On the GPU, eight threads share a row.
  template <class E, class Visit>
  TENSORAD_INLINE void each_chunk(const GroupRows& x, int64_t first, const Tile& tile, int rows,
                                  int64_t first_column, Visit visit) const {
    constexpr int kAcross = smaller(kTeamThreads, 8);
    team_sync();  // other lanes may still be using the tile
    for (int row = team_rank(0) / kAcross; row < rows; row += kTeamThreads / kAcross) {
      const int64_t start = x.offset(task_.sample, task_.group, first + row);
      const int64_t columns = first + row < x.rows ? x.columns - first_column : 0;
      for (int64_t column = int64_t{team_rank(0) % kAcross} * kChunk<E>; column < tile.pitch;
           column += int64_t{kAcross} * kChunk<E>) {
        visit(reinterpret_cast<V*>(tile.row(row) + column),
              start + ((first_column + column) * x.column_stride),
              static_cast<int>(larger<int64_t>(smaller<int64_t>(columns - column, kChunk<E>), 0)));
      }
    }
    team_sync();
  }

  const Attention& job_;
  AttentionTasks::Task task_;
  T* free_;
  Tile mask_;
};

// Calls pass.run(task, scratch) on a team for each task.
template <class T, class Pass>
struct AttentionLoop {
  Pass pass;
  AttentionTasks plan;

  TENSORAD_INLINE void operator()(int64_t team, T* scratch) const {
    for (int64_t number = team; number < plan.tasks; number += kMostAttentionTeams)
      pass.run(plan.task(number), scratch);
  }
};

template <class T, class Pass>
void run_pass(const Context& context, const AttentionTasks& plan, const Pass& pass) {
  const int64_t cost = smaller<int64_t>(plan.rows, kRowsOfTeam) * plan.span;
  for_each_team<T>(context, smaller(plan.tasks, kMostAttentionTeams), cost, pass.scratch_count(),
                   AttentionLoop<T, Pass>{pass, plan});
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
