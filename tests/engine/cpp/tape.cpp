#include <cmath>
#include <thread>

#include "tools.h"

namespace tensorad::engine::testing {
namespace {

constexpr int kMillion = 1'000'000;

Tensor chain_from(Tensor x) {
  for (int i = 0; i < kMillion; ++i) x = i % 2 == 0 ? x * 1.000001 : x.reshape({1});
  return x;
}

TEST_F(Engine, AChainOfAMillionNodesRunsBackwardAndIsFreed) {
  const Tensor x = ones({1}, kTrained);
  chain_from(x).backward();
  EXPECT_NEAR(x.grad().item(), std::pow(1.000001, kMillion / 2.0), 1e-9);
}

TEST_F(Engine, AChainThatHoldsItsSavedTensorsIsFreed) {
  Tensor x = ones({}, kTrained);
  for (int i = 0; i < kMillion / 5; ++i) x = sin(x);
  EXPECT_NEAR(x.item(), std::sqrt(3 / (kMillion / 5.0)), 1e-6);
}

TEST_F(Engine, ThreadsShareANodeAndAddToOneLeaf) {
  const Tensor x = full({3}, 2, kTrained);
  const Tensor shared = x * x;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int k = 0; k < 100; ++k) sum(shared * x).backward({}, /*retain_graph=*/true);
    });
  }
  threads.clear();
  EXPECT_EQ(x.grad().to_vector(), Values(3, 400 * 12));
}

TEST_F(Engine, AGraphOutlivesTheThreadThatRecordedIt) {
  const Tensor x = scalar(3, kTrained);
  Tensor y;
  std::thread([&] { y = x * x * x; }).join();
  y.backward();
  EXPECT_EQ(x.grad().item(), 27);
}

TEST_F(Engine, HigherDerivativesLeaveNoCycle) {
  const Tensor x = scalar(0.5, kTrained);
  Tensor y = exp(2 * x);
  for (int order = 0; order < 4; ++order) y = grad(y, {x}, {.create_graph = true})[0];
  EXPECT_NEAR(y.item(), 16 * std::exp(1), 1e-12);
}

TEST_F(Engine, MisuseThrows) {
  const Tensor x = ones({2}, kTrained);
  const Tensor factor = ones({2});
  const Tensor freed = sum(exp(x));
  const Tensor changed = sum(x * factor);
  freed.backward();
  factor[0].add_(1);
  expect_error([&] { freed.backward(); }, "freed");
  expect_error([&] { changed.backward(); }, "changed in place");
  expect_error([] { static_cast<void>(exp(Tensor())); }, "undefined");
  const AnomalyMode mode;
  expect_error([&] { static_cast<void>(log(-x)); }, "log");
}

TEST_F(Engine, AFunctionMayRunAPassOfItsOwnOrThrow) {
  bool fails = true;
  const Function recomputed{"recomputed", [](const Tensors& x) { return Tensors{sin(x[0])}; },
                            [&](const BackwardCall& call) {
                              if (std::exchange(fails, false)) fail(Fault::kValue, "not yet");
                              const GradMode records(true);
                              const Tensor x = call.inputs[0].detach().requires_grad_();
                              return grad(sin(x), {x}, {call.grad_outputs});
                            }};
  const Tensor x = scalar(1, kTrained);
  const Tensor y = recomputed({x})[0];
  expect_error([&] { y.backward(); }, "not yet");
  y.backward();
  EXPECT_NEAR(x.grad().item(), std::cos(1), 1e-15);
  EXPECT_NE(to_dot({y}).find("recomputed"), std::string::npos);
}

TEST_F(Engine, AnImplicitFunctionHasEveryOrder) {
  for (const Coupling coupling : {Coupling::kElementwise, Coupling::kDense}) {
    const auto root = [&](const Tensors& given) {
      return Tensors{implicit([](const Tensors& p) { return sqrt(p[0]); },
                              [](const Tensor& x, const Tensors& p) { return (x * x) - p[0]; },
                              given, {coupling})};
    };
    EXPECT_NO_THROW(gradcheck(root, {tensor({2, 3}, kTrained)}, {.order = 3}));
  }
}

// Each allocation of a training step fails in turn.
TEST_F(Engine, RunningOutOfMemoryAnywhereLosesNothing) {
  const nn::Sequential model(nn::Linear(3, 9), nn::ReLU(), nn::LayerNorm(9), nn::Linear(9, 2));
  const optim::AdamW optimiser(model.parameters());
  const Tensor x = normal({20, 3});
  const int64_t before = memory_statistics().live_bytes;
  int failures = 0;
  for (bool is_done = false; !is_done;) {
    set_memory_limit({}, before + (int64_t{64} * failures));
    try {
      mse_loss(model(x), zeros({20, 2})).backward();
      is_done = true;
    } catch (const OutOfMemory&) {
      ++failures;
      EXPECT_EQ(memory_statistics().live_bytes, before);
    }
  }
  set_memory_limit({}, {});
  optimiser.step();
  EXPECT_GT(failures, 20);
}

}  // namespace
}  // namespace tensorad::engine::testing
