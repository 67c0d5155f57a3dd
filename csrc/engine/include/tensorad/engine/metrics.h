// How well a classifier did.
#pragma once

#include <tensorad/engine/tensor.h>

namespace tensorad::engine {

// The vectors have an entry for each class. A ratio of no cases is NaN.
struct ClassificationMetrics {
  std::vector<std::vector<int64_t>> confusion;  // by true class, then by predicted class
  double accuracy = 0;
  std::vector<double> precision, recall, f1;
  double macro_f1 = 0;  // over the classes that occur or are predicted
};

// `scores` is [samples, classes], where the highest wins, and `target` has each sample's class.
ClassificationMetrics classification_metrics(const Tensor& scores, const Tensor& target);

}  // namespace tensorad::engine
