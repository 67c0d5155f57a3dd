// Each tensor op's rule, for a front end F.
#pragma once

#include <vector>

#include "rules/tensor/attention.h"
#include "rules/tensor/elementwise.h"
#include "rules/tensor/product.h"
#include "rules/tensor/reductions.h"
#include "rules/tensor/rows.h"
#include "rules/tensor/shaped.h"
#include "rules/tensor/structured.h"

namespace tensorad::tensor_rules {

template <class F>
std::vector<Rule<F>> make_rules() {
  std::vector<Rule<F>> rules(tensor_ops().size());
  const auto named = [&](const char* name) -> Rule<F>& {
    return rules[find_tensor_op(name).index];
  };
  named("_extreme") = SlopeRule<F, formulas::ExtremeSlope>::rule();
  named("_indexed_extreme") = indexed_extreme_rule<F>();
  named("_moments") = MomentsRule<F>::rule();
  named("_logsumexp") = SlopeRule<F, formulas::LogSumExpSlope>::rule();
  named("_norm") = SlopeRule<F, formulas::NormSlope>::rule();
  named("_cumsum") = scan_rule<F>();
  named("_correlate") = CorrelationRules<F, false>::of_value();
  named("_correlate_backward") = CorrelationRules<F, false>::of_gradients();
  named("_correlate_images") = CorrelationRules<F, true>::of_value();
  named("_correlate_images_backward") = CorrelationRules<F, true>::of_gradients();
  named("_max_pool") = named("_topk") = named("_partition") = selection_rule<F>();
  named("_max_pool_backward") = unpooling_rule<F>();
  named("_embedding") = embedding_rule<F>();
  named("_embedding_backward") = embedding_backward_rule<F>();
  named("_product") = ProductRule<F>::rule();
  named("_normalised_product") = NormalisedProductRule<F>::rule();
  named("_attend") = attention_rule<F>();
  named("_attend_backward") = attention_backward_rule<F>();
  named("_patterned_product") = StructuredRules<F, false>::of_product();
  named("_patterned_outer") = StructuredRules<F, false>::of_outer();
  named("_sparse_product") = StructuredRules<F, true>::of_product();
  named("_sparse_outer") = StructuredRules<F, true>::of_outer();
  named("_solve_triangular") = SolveRule<F>::rule();
  named("_histc") = {.differentiable = 0};
  formulas::Formulas::each([&]<class Formula>(int /*place*/) {
    rules[op_of<Formula>().index] = FormulaRules<F, Formula>::of_value();
    if constexpr (Formula::kHasKernelOfGradient)
      rules[op_of<Formula, kBackward>().index] = FormulaRules<F, Formula>::of_gradients();
  });
  formulas::SummedFormulas::each([&]<class Formula>(int /*place*/) {
    rules[op_of<Formula, kSummed>().index] = FormulaRules<F, Formula>::of_sum();
  });
  formulas::RowPrograms::each([&]<class P>(int place) {
    if (place % 2 == 0) {
      rules[op_of<P>().index] = RowRule<F, P>::rule();
    } else {
      rules[op_of<P, kBackward>().index] = {.parts = AllRows<F, P>::run};
    }
  });
  return rules;
}

template <class F>
const Rule<F>& rule_of(const TensorOp& op) {
  static const std::vector<Rule<F>> rules = make_rules<F>();
  return rules[op.index];
}

}  // namespace tensorad::tensor_rules
