// A second derivative through each family of ops, so that the sanitizers see its rule.
#include "tools.h"

namespace tensorad::engine::testing {
namespace {

struct Case {
  const char* name;
  std::vector<Shape> shapes;
  Tensor (*function)(const Tensors& x);
};

using X = const Tensors&;

Tensor places(std::initializer_list<double> values) { return tensor(values, {Dtype::kInt64}); }

std::vector<Case> cases() {
  return {
      {"elementwise", {{2, 1}, {3}}, [](X x) { return pow(x[0], x[1]) / gelu(x[0] - (2 * x[1])); }},
      {"choices", {{2, 3}, {3}}, [](X x) { return where(gt(x[0], 1), clamp(x[0], x[1]), x[1]); }},
      {"reductions",
       {{2, 3}},
       [](X x) { return var(x[0], 0) * logsumexp(x[0], 0) * norm(x[0], 3); }},
      {"extremes", {{2, 3}}, [](X x) { return max(x[0], 0).values * amin(x[0]); }},
      {"lines", {{2, 4}}, [](X x) { return diff(cumsum(softmax(x[0], 0), 1), 2); }},
      {"selections", {{5}}, [](X x) { return topk(partition(x[0], 1).values, 2).values; }},
      {"layer_norm", {{2, 3}, {3}}, [](X x) { return layer_norm(x[0], 3, x[1], x[1]); }},
      {"batch_norm", {{3, 2}, {2}}, [](X x) { return batch_norm(x[0], {}, {}, x[1], {}, true); }},
      {"products",
       {{2, 1, 3}, {3, 2}, {2}},
       [](X x) { return matmul(x[0], x[1], x[2], Activation::kGelu); }},
      {"layer_norm_linear",
       {{2, 3}, {3}},
       [](X x) { return layer_norm_linear(x[0], x[1], {}, x[0]); }},
      {"conv1d", {{1, 2, 5}, {2, 1, 2}}, [](X x) { return conv1d(x[0], x[1], {}, {2, 1, 1, 2}); }},
      {"conv2d", {{1, 1, 3, 3}, {2, 1, 2, 2}}, [](X x) { return conv2d(x[0], x[1]); }},
      {"pools", {{1, 7}}, [](X x) { return avg_pool1d(max_pool1d(x[0], {2}).values, {2, 1}); }},
      {"attention",
       {{1, 3, 2}},
       [](X x) { return scaled_dot_product_attention(x[0], x[0], x[0], {.is_causal = true}); }},
      {"banded", {{2, 3}, {3}}, [](X x) { return matmul(BandedMatrix{x[0], 1}, x[1]); }},
      {"packed", {{3}, {2}}, [](X x) { return matmul(TriangularMatrix{x[0]}, x[1]); }},
      {"solve", {{2, 2}, {2, 1}}, [](X x) { return solve_triangular(x[0], x[1], true); }},
      {"embedding", {{3, 2}}, [](X x) { return embedding(places({2, 0, 2}), x[0]); }},
      {"cross_entropy", {{2, 3}}, [](X x) { return cross_entropy(x[0], places({2, 0})); }},
      {"indexing",
       {{3}},
       [](X x) { return gather(cat({x[0], x[0].slice(0, {.step = -2})}), 0, places({4, 4, 1})); }},
  };
}

TEST_F(Engine, OpsPassGradcheck) {
  for (const Case& each : cases()) {
    Tensors inputs;
    for (const Shape& shape : each.shapes) inputs.push_back(uniform(shape, 0.5, 1.5, kTrained));
    const auto function = [&](X x) { return Tensors{sin(each.function(x))}; };
    EXPECT_NO_THROW(gradcheck(function, inputs, {.order = 2})) << each.name;
  }
}

}  // namespace
}  // namespace tensorad::engine::testing
