// A model and a payoff, as the Monte Carlo kernels know them.
#pragma once

#include <tensorad/engine/mc.h>

#include "engine/pricing/placement.h"
#include "kernels/montecarlo/operands.h"

namespace tensorad::engine::detail {

struct Contract {
  struct Field : Named {
    int core_rank = 0;  // its own axes, after the batch's
  };

  // Without a payoff, it is for paths alone.
  Contract(const mc::Model& model, const mc::Payoff* given);

  std::vector<Field> fields;  // "rate" has a curve's zero rates
  std::optional<Curve> curve;

  std::string model_name;                 // in its ops' names
  std::vector<const char*> model_inputs;  // the fields that are the op's own inputs
  bool is_exact = false;                  // a step of any length has no bias
  bool has_assets = false;
  bool has_variance = false;

  int64_t payoff = tensorad::mc::kEuropean;
  int64_t is_call = 0;
  int64_t style = 0;
  bool needs_dates = true;
  bool is_early = false;

  // Whether the cash grows without bound with the spot.
  [[nodiscard]] bool is_unbounded() const;
};

}  // namespace tensorad::engine::detail
