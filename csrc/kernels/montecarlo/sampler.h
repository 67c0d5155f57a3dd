// The sampler role: a sample's standard normal draws, for any step, as often as they are asked for.
// Pseudo-random draws are made again each time. Sobol's are bridged once, into the team's scratch.
#pragma once

#include <bit>

#include "core/team_sums.h"
#include "kernels/montecarlo/sobol.h"

namespace tensorad::TENSORAD_TARGET {

inline constexpr int kBlockDraws = 6;

template <class T>
struct Sampling {
  Source<int64_t> seeds, sobol, part_numbers;
  int64_t samples;
  int64_t skipped;  // before the first, by a simulation
  int64_t parts = 1;
  int mirrors;  // paths in a sample
  int steps;
  int factors;  // draws in a step
  int bits;

  // `part_position` is that input's, or -1.
  Sampling(const Call& call, int factors, int part_position)
      : seeds(Source<int64_t>::of(call.inputs[mc::kSeed])),
        sobol(Source<int64_t>::of(call.inputs[mc::kSobol])),
        samples(call.options[mc::kPaths] >> call.options[mc::kAntithetic]),
        skipped(part_position < 0 ? call.options[mc::kFirstSample] : 0),
        mirrors(call.options[mc::kAntithetic] != 0 ? 2 : 1),
        steps(static_cast<int>(call.options[mc::kSteps])),
        factors(factors),
        bits(static_cast<int>(
            std::bit_width(static_cast<uint64_t>(skipped + samples - 1) / mc::kScramblings))) {
    if (part_position < 0) return;
    part_numbers = Source<int64_t>::of(call.inputs[part_position]);
    parts = call.options[mc::kParts];
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool is_sobol() const { return sobol.data != nullptr; }

  // -1 if the number is out of range.
  [[nodiscard]] TENSORAD_INLINE int64_t part(int64_t contract) const {
    const int64_t number = part_numbers.row(contract)[0];
    return number >= 0 && number < parts ? number : -1;
  }

  // The sample that is a contract's `item`th. From `samples` on there is none.
  [[nodiscard]] TENSORAD_INLINE int64_t sample(int64_t contract, int64_t item) const {
    return larger<int64_t>(part(contract), 0) + (item * parts);
  }

  [[nodiscard]] TENSORAD_INLINE int64_t samples_of(int64_t contract) const {
    return parts == 1 ? samples : divide_up(samples - part(contract), parts);
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t scratch_bytes() const {
    return is_sobol() ? int64_t{factors} * (steps + 1) * kTeamLanes<T> * sizeof(T) : 0;
  }

  [[nodiscard]] Work work(const Call& call, int64_t step_cost) const {
    return {call.batch, divide_up(samples, parts), 8 + (step_cost * steps * factors * mirrors)};
  }
};

// A kernel that knows its draws to be pseudo-random says so, with kIsPseudo or kPseudo.
// kQuick is for a kernel that averages: the errors of quick draws show only in single paths.
template <class T, bool kIsPseudo = false>
class Sampler {
 public:
  using V = Lanes<T>;

  // Factors below `first_factor` will not be read.
  TENSORAD_INLINE Sampler(const Sampling<T>& sampling, int64_t contract, int64_t first,
                          char* scratch, int first_factor = 0)
      : sampling_(sampling),
        first_(sampling.sample(contract, first)),
        random_(sampling.seeds.row(contract)[0], first_ + sampling.skipped, sampling.parts),
        walks_(reinterpret_cast<V*>(scratch) + team_rank(0)) {
    if (kIsPseudo || !sampling.is_sobol()) return;
    bridge(sampling, contract, first_ + sampling.skipped, first_factor, walks_);
  }

  // Moves each lane of a price on by that many of its contract's samples. All factors will be read.
  TENSORAD_INLINE void skip(int64_t contract, int64_t count) {
    first_ += count * sampling_.parts;
    random_.follow(first_, sampling_.parts);
    if (!kIsPseudo && sampling_.is_sobol()) bridge(sampling_, contract, first_, 0, walks_);
  }

  // A lane's path, or -1 if it has none. The second half of the paths mirrors the first.
  [[nodiscard]] TENSORAD_INLINE int64_t path(int i, int mirror) const {
    const int64_t sample = first_ + (i * sampling_.parts);
    return sample < sampling_.samples ? sample + (mirror * sampling_.samples) : -1;
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<T> live() const {
    return from_lanes<T>(
               [&](int i) { return first_ + (i * sampling_.parts) < sampling_.samples; }) != V();
  }

  // One factor's draws for the steps from kBlockDraws * block on.
  template <bool kPseudo, bool kQuick = true>
  TENSORAD_INLINE void along(int factor, int block, int mirror, V* draws) const {
    fill<kPseudo, kQuick>(block, factor, sampling_.steps - (block * kBlockDraws), mirror, draws,
                          [&](int i) { return increment(factor, (block * kBlockDraws) + i); });
  }

  // One step's draws for the factors from kBlockDraws * block on.
  template <bool kQuick = true>
  TENSORAD_INLINE void across(int step, int block, int mirror, V* draws) const {
    fill<kIsPseudo, kQuick>(step, block, sampling_.factors - (block * kBlockDraws), mirror, draws,
                            [&](int i) { return increment((block * kBlockDraws) + i, step); });
  }

  // -2 log u for uniform u, always pseudo-random, and the same for both paths of a pair.
  TENSORAD_INLINE void exponentials(int block, V* draws) const {
    constexpr uint32_t kStream = 0x40000000U;
    TENSORAD_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto bits = random_.block((2 * block) + half, kStream);
      TENSORAD_UNROLL
      for (int i = 0; i < kBlockDraws / 2; ++i) {
        const V u = (convert<T>(bits.word[i]) * T(0x1p-32)) + T(0x1p-33);
        draws[(half * kBlockDraws / 2) + i] = abs(log(u) * T(2));
      }
    }
  }

 private:
  // One copy serves every kernel.
  TENSORAD_OUTLINE static void bridge(const Sampling<T>& sampling, int64_t contract, int64_t first,
                                      int first_factor, V* walks) {
    const PseudoRandom<T, false> random(sampling.seeds.row(contract)[0], first, sampling.parts);
    const SobolPoints<T> points(random, sampling.sobol.row(contract).data, sampling.bits);
    for (int factor = first_factor; factor < sampling.factors; ++factor) {
      V* own = walks + (int64_t{factor} * (sampling.steps + 1) * kTeamThreads);
      points.bridge(sampling.steps, factor, sampling.factors,
                    [&](int step) -> V& { return own[int64_t{step} * kTeamThreads]; });
    }
  }

  [[nodiscard]] TENSORAD_INLINE V& walk(int factor, int step) const {
    return walks_[((factor * (sampling_.steps + 1)) + step) * kTeamThreads];
  }

  [[nodiscard]] TENSORAD_INLINE V increment(int factor, int step) const {
    if (factor >= sampling_.factors || step >= sampling_.steps) return V();
    return walk(factor, step + 1) - walk(factor, step);
  }

  template <bool kPseudo, bool kQuick, class Bridged>
  TENSORAD_INLINE void fill(int index, int stream, int needed, int mirror, V* draws,
                            Bridged bridged) const {
    if (!kPseudo && sampling_.is_sobol()) {
      TENSORAD_UNROLL
      for (int i = 0; i < kBlockDraws; ++i) draws[i] = bridged(i);
    } else {
      random_.template normals<kQuick>(index, stream, draws, needed);
    }
    if (mirror == 0) return;
    TENSORAD_UNROLL
    for (int i = 0; i < kBlockDraws; ++i) draws[i] = -draws[i];
  }

  const Sampling<T>& sampling_;
  int64_t first_;
  PseudoRandom<T, kIsPseudo> random_;
  V* walks_;
};

}  // namespace tensorad::TENSORAD_TARGET
