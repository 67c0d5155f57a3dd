// The engine against LibTorch: engine_benchmark cpu|cuda. It prints a line for each workload and
// entrant, with tabs between their names, the median seconds of a run, and the fifth run's result.
#include <tensorad/engine.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "workloads.h"

namespace benchmark {
namespace {

namespace engine = tensorad::engine;

Numbers draw(int64_t count, double low, double high) {
  return engine::uniform({count}, low, high).to_vector<float>();
}

Training training(bool is_on_gpu, int64_t samples, const std::vector<int64_t>& widths,
                  const std::vector<Activation>& activations) {
  Training own{is_on_gpu,
               false,
               false,
               {},
               samples,
               draw(samples * widths.front(), -1, 1),
               draw(samples * widths.back(), 0, 1)};
  for (size_t i = 0; i < activations.size(); ++i) {
    const double bound = std::sqrt(6 / static_cast<double>(widths[i]));
    own.layers.push_back(
        {widths[i], widths[i + 1], activations[i], draw(widths[i] * widths[i + 1], -bound, bound)});
  }
  return own;
}

// Runs are queued for about a fortieth of a second, and then waited for.
double seconds_per_run(const Entrant& entrant, engine::Device device) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  int runs = 0;
  for (; runs < 200 && Clock::now() - start < std::chrono::milliseconds(25); ++runs) entrant.run();
  engine::synchronize(device);
  return std::chrono::duration<double>(Clock::now() - start).count() / runs;
}

// The entrants take turns, so that a change in the machine's speed reaches them all.
template <class Work>
void measure(const char* name, const Work& work, int rounds) {
  const auto device = work.is_on_gpu ? engine::Device::cuda() : engine::Device::cpu();
  struct Row {
    const char* name;
    Entrant entrant;
    double result = 0;
    std::vector<double> seconds{};
  };
  std::array rows{Row{"TensorAD", with_engine(work)}, Row{"LibTorch", with_libtorch(work, false)},
                  Row{"LibTorch, tuned", with_libtorch(work, true)}};
  for (Row& row : rows) {
    for (int i = 0; i < 5; ++i) row.entrant.run();
    row.result = row.entrant.result();
  }
  for (int round = 0; round < rounds; ++round) {
    for (Row& row : rows) row.seconds.push_back(seconds_per_run(row.entrant, device));
  }
  for (Row& row : rows) {
    std::ranges::sort(row.seconds);
    std::cout << std::setprecision(9) << name << '\t' << row.name << '\t' << row.seconds[rounds / 2]
              << '\t' << row.result << '\n'
              << std::flush;
  }
}

void measure_all(bool is_on_gpu) {
  using enum Activation;
  engine::default_generator().seed(0);
  measure("1,000 tiny ops",
          Chain{is_on_gpu, draw(8, -1, 1), draw(8, 0.9, 1.1), draw(8, -0.01, 0.01)}, 31);
  Training small =
      training(is_on_gpu, 500, {2, 24, 16, 12, 8, 2}, {kRelu, kRelu, kRelu, kTanh, kSigmoid});
  measure("small network", small, 31);
  small.is_captured = true;
  if (is_on_gpu) measure("small network, captured", small, 31);
  Training wide =
      training(is_on_gpu, is_on_gpu ? 4096 : 256, {4096, 4096, 4096, 4096}, {kRelu, kRelu, kNone});
  measure("wide network, float32", wide, 5);
  wide.is_bfloat16 = true;
  if (is_on_gpu) measure("wide network, bfloat16", wide, 5);
}

}  // namespace
}  // namespace benchmark

int main(int argc, char** argv) try {
  benchmark::measure_all(!tensorad::engine::Device::named(argc > 1 ? argv[1] : "cpu").is_cpu());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
