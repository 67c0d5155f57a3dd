// Seeded random tensors. A seed gives the same numbers on every device, to rounding.
#pragma once

#include <tensorad/engine/creation.h>

#include <atomic>
#include <mutex>

namespace tensorad::engine {

// Threads may share one. In a captured graph, its draws are fresh at each replay.
class Generator {
 public:
  struct Draw {
    uint64_t seed, number;
  };

  explicit Generator(uint64_t seed) : next_{seed, 0} {}

  void seed(uint64_t seed) {
    const std::scoped_lock lock(mutex_);
    next_ = {seed, 0};
  }
  Draw next() {
    const std::scoped_lock lock(mutex_);
    return {next_.seed, next_.number++};
  }

 private:
  std::mutex mutex_;
  Draw next_;
};

// Until it is seeded, it differs from process to process.
Generator& default_generator();

// `high` is not in the range.
Tensor uniform(const Shape& shape, double low = 0, double high = 1, const Options& options = {},
               Generator& generator = default_generator());
Tensor normal(const Shape& shape, double mean = 0, double deviation = 1,
              const Options& options = {}, Generator& generator = default_generator());
Tensor exponential(const Shape& shape, double rate = 1, const Options& options = {},
                   Generator& generator = default_generator());

// These three give int64.
Tensor integers(const Shape& shape, int64_t low, int64_t high, Device device = {},
                Generator& generator = default_generator());
Tensor permutation(int64_t count, Device device = {}, Generator& generator = default_generator());
// `count` places along the last axis, in proportion to the weights. It waits to check them.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement = false,
                   Generator& generator = default_generator());

}  // namespace tensorad::engine
