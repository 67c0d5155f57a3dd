// The driver for sums whose number is known only at run time, and whose items need scratch memory.
//
//   sum_by_teams<S>(context, work, needs, kernel) calls kernel(row, first, count, team) on a whole
//   team. Lanes from `count` on have no item, and must add zeros. It returns [rows, needs.bins]
//   float64 totals, in the workspace.
//
// Each team takes a fixed share of a row and has bins of its own, so a run repeats bit for bit.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

// Lanes in a team.
template <class S>
inline constexpr int kTeamLanes = kTeamThreads * kWidth<S>;

inline constexpr int64_t kMaxSharedByTeam = 12 << 10;

struct TeamNeeds {
  int64_t bins;
  int64_t scratch_bytes;
  int64_t quick_bytes;  // more scratch, which the GPU keeps in shared memory if it fits
};

struct Team {
  char* scratch;
  char* quick;
  double* bins;

  // Adds the sum over the team's lanes. Every member must call it.
  template <class V>
  TENSORAD_INLINE void add(int64_t bin, V term) const {
#ifdef __CUDACC__
    const V sum = team_sum(term);
    if (team_rank(0) == 0) add_own(bin, sum);
#else
    using Own = Pieces<1, V>;
    auto sums = convert<double>(Own::get(term, 0));
    for (int i = 1; i < Own::kCount; ++i) sums += convert<double>(Own::get(term, i));
    double sum = 0;
    for (int i = 0; i < Own::kLanes; ++i) sum += lane(sums, i);
    add_own(bin, sum);
#endif
  }

  // A bin must always get its terms from the same thread.
  TENSORAD_INLINE void add_own(int64_t bin, double term) const {
#ifdef __CUDACC__
    atomicAdd(bins + bin, term);  // nothing contends; unlike +=, it does not wait for a load
#else
    bins[bin] += term;
#endif
  }
};

namespace driver {

// Memory for scratch and partial sums does not grow past this: there are fewer teams instead.
inline constexpr int64_t kTeamBudget = int64_t{128} << 20;

struct TeamPlan {
  Work work;
  int64_t bins;
  int64_t teams;
  int64_t parts;  // of a row
  int64_t scratch_bytes, quick_offset, shared_bytes;
  char* scratch;
  double* partials;

  TeamPlan(const Context& context, Work work, TeamNeeds needs, int64_t shared, int64_t most_teams,
           int64_t items_per_part)
      : work(work), bins(needs.bins), shared_bytes(shared) {
    constexpr int64_t kAlignment = 256;
    quick_offset = divide_up(needs.scratch_bytes, kAlignment) * kAlignment;
    const int64_t quick = shared > 0 ? 0 : needs.quick_bytes;
    scratch_bytes = quick_offset + (divide_up(quick, kAlignment) * kAlignment);
    const int64_t affordable = kTeamBudget / (scratch_bytes + (8 * bins));
    most_teams = larger<int64_t>(smaller(most_teams, affordable), 1);
    parts =
        larger<int64_t>(smaller(divide_up(work.items, items_per_part), most_teams / work.rows), 1);
    teams = smaller(most_teams, work.rows * parts);
    scratch = context.allocate<char>(teams * scratch_bytes);
    partials = context.allocate<double>(work.rows * parts * bins);
  }

  // Runs a team's tasks. It leaves off if stop() is true.
  template <class S, class Kernel, class Stop>
  TENSORAD_INLINE void run(int64_t index, char* shared, const Kernel& kernel, Stop stop) const {
    char* const own = scratch + (index * scratch_bytes);
    for (int64_t task = index; task < work.rows * parts; task += teams) {
      const Team team{own, shared_bytes > 0 ? shared : own + quick_offset,
                      partials + (task * bins)};
      for (int64_t bin = team_rank(0); bin < bins; bin += kTeamThreads) team.bins[bin] = 0;
      team_sync();
      const int64_t row = task / parts;
      for (int64_t start = (task - (row * parts)) * kTeamLanes<S>; start < work.items;
           start += parts * kTeamLanes<S>) {
        if (stop()) return;
        const int64_t first = start + team_rank(0);
        kernel(row, first, static_cast<int>(smaller<int64_t>(kWidth<S>, work.items - first)), team);
      }
    }
  }
};

#ifdef __CUDACC__
// A warp is a team.
template <class S, class Kernel>
TENSORAD_INLINE void run_as_team(const Kernel& kernel, const TeamPlan& plan) {
  extern __shared__ double columns[];
  // The shuffle tells the compiler that a whole warp shares this, and all that follows from it.
  const int warp = __shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x) / kWarpSize, 0);
  const int64_t index = (int64_t{blockIdx.x} * kWarps) + warp;
  char* shared = reinterpret_cast<char*>(columns) + (warp * plan.shared_bytes);
  if (index < plan.teams) plan.run<S>(index, shared, kernel, [] { return false; });
}

#ifndef __CUDACC_RTC__
template <class S, class Kernel>
__global__ void __launch_bounds__(kThreads, min_blocks<Kernel>())
    sum_by_teams_kernel(const __grid_constant__ Kernel kernel,
                        const __grid_constant__ TeamPlan plan) {
  run_as_team<S>(kernel, plan);
}

// A block owns a bin of a row.
template <class Plan>
__global__ void __launch_bounds__(kThreads) combine_teams_kernel(Plan plan, double* totals) {
  const double* first = plan.partials + (blockIdx.x / plan.bins * plan.parts * plan.bins);
  double sum[1] = {};
#pragma unroll 16
  for (int64_t part = threadIdx.x; part < plan.parts; part += kThreads) {
    sum[0] += first[(part * plan.bins) + (blockIdx.x % plan.bins)];
  }
  block_sum(sum);
  if (threadIdx.x == 0) totals[blockIdx.x] = sum[0];
}

// resident(shared_bytes) counts the blocks that the GPU holds at once, and
// launch_teams(blocks, shared_bytes, plan) starts the kernel.
template <class Resident, class Launch>
const double* sum_by_warps(const Context& context, Work work, TeamNeeds needs, Resident resident,
                           Launch launch_teams) {
  const int64_t shared =
      needs.quick_bytes <= kMaxSharedByTeam ? divide_up(needs.quick_bytes, 16) * 16 : 0;
  const TeamPlan plan(context, work, needs, shared, resident(shared * kWarps) * kWarps, kWarpSize);
  launch_teams(divide_up(plan.teams, kWarps), shared * kWarps, plan);
  if (plan.parts == 1) return plan.partials;
  auto* totals = context.allocate<double>(work.rows * plan.bins);
  launch(context, combine_teams_kernel<TeamPlan>, work.rows * plan.bins, 0, plan, totals);
  return totals;
}
#endif
#endif

}  // namespace driver

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
template <class S, class Kernel>
const double* sum_by_teams(const Context& context, Work work, TeamNeeds needs,
                           const Kernel& kernel) {
  return driver::sum_by_warps(
      context, work, needs, driver::resident_blocks<driver::sum_by_teams_kernel<S, Kernel>>,
      [&](int64_t blocks, size_t shared_bytes, const driver::TeamPlan& plan) {
        driver::launch(context, driver::sum_by_teams_kernel<S, Kernel>, blocks, shared_bytes,
                       kernel, plan);
      });
}
#elif !defined(__CUDACC__)
template <class S, class Kernel>
const double* sum_by_teams(const Context& context, Work work, TeamNeeds needs,
                           const Kernel& kernel) {
  constexpr int64_t kMostTeams = 256;
  const auto worthwhile = larger<int64_t>(divide_up(driver::kTaskCost, work.cost), kWidth<S>);
  const driver::TeamPlan plan(context, work, needs, 0, kMostTeams, worthwhile);
  context.run_tasks(plan.teams, [&](int64_t index) {
    driver::Pacer pacer(context, work.cost * kWidth<S>);
    plan.run<S>(index, nullptr, kernel, [&] { return pacer.interrupted(); });
  });
  context.throw_if_interrupted();
  if (plan.parts == 1) return plan.partials;
  auto* totals = context.allocate<double>(work.rows * plan.bins);
  for (int64_t task = 0; task < work.rows * plan.parts; ++task) {
    double* row = totals + (task / plan.parts * plan.bins);
    const double* part = plan.partials + (task * plan.bins);
    const bool first = task % plan.parts == 0;
    for (int64_t bin = 0; bin < plan.bins; ++bin) row[bin] = part[bin] + (first ? 0 : row[bin]);
  }
  return totals;
}
#endif

}  // namespace tensorad::TENSORAD_TARGET
