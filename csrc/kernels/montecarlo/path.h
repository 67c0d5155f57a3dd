// The path loop. Sampler, model and payoff are compile-time roles that know nothing of each other.
// A path lives in registers: its draws are made where they are used, and nothing is stored.
#pragma once

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// The sum of the payoff's fixings at the end of each step.
template <class Payoff, class Sampler, class Model>
TENSORAD_INLINE typename Model::Number sum_fixings(const Sampler& sampler, Model model, int steps) {
  using Number = typename Model::Number;
  constexpr int kStepsPerBlock = 2 * Sampler::kPairs;
  // Summing in runs keeps float32 rounding from growing with the number of steps.
  constexpr int kBlocksPerRun = 64;

  Number total{};
  Number run{};
  const auto step = [&](const typename Sampler::V& draw) {
    model.advance(draw);
    run += Payoff::fixing(model.log2_growth());
  };
  // With a constant `count`, the tests fold away.
  const auto step_block = [&](const typename Sampler::Block& bits, int count) {
    TENSORAD_UNROLL
    for (int i = 0; i < Sampler::kPairs; ++i) {
      if (2 * i >= count) break;
      typename Sampler::V first;
      typename Sampler::V second;
      Sampler::pair(bits, i, first, second);
      step(first);
      if ((2 * i) + 1 < count) step(second);
    }
  };

  const int whole_blocks = steps / kStepsPerBlock;
  for (int index = 0; index < whole_blocks;) {
    for (const int end = smaller(index + kBlocksPerRun, whole_blocks); index < end; ++index) {
      step_block(sampler.block(index), kStepsPerBlock);
    }
    total += run;
    run = Number();
  }
  if (steps % kStepsPerBlock != 0) step_block(sampler.block(whole_blocks), steps % kStepsPerBlock);
  return total + run;
}

}  // namespace tensorad::TENSORAD_TARGET
