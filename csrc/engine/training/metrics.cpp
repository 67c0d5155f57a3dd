#include <tensorad/engine/metrics.h>

#include <cmath>

#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

constexpr const char* kLabel = "engine.classification_metrics";

double ratio(int64_t part, int64_t whole) {
  return whole == 0 ? NAN : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

ClassificationMetrics classification_metrics(const Tensor& scores, const Tensor& target) {
  if (scores.dim() != 2 || scores.size(1) < 2 || target.shape() != Shape{scores.size(0)})
    detail::mismatch(kLabel, "it takes [samples, 2 or more classes] and [samples]",
                     {scores, target});
  if (is_floating(target.dtype()))
    fail(Fault::kType, kLabel, ": target must hold integers, but is ", name_of(target.dtype()));
  if (sum(ne(scores, scores)).item<bool>()) fail(Fault::kValue, kLabel, ": a score is NaN");
  const int64_t classes = scores.size(1);
  const std::vector<int64_t> predicted = argmax(scores, 1).to_vector<int64_t>();
  const std::vector<int64_t> actual = target.to_vector<int64_t>();

  ClassificationMetrics found;
  found.confusion.assign(classes, std::vector<int64_t>(classes));
  std::vector<int64_t> occurrences(classes);
  std::vector<int64_t> predictions(classes);
  for (size_t i = 0; i < actual.size(); ++i) {
    ++occurrences[detail::checked_range(kLabel, "a class", actual[i], 0, classes - 1)];
    ++predictions[predicted[i]];
    ++found.confusion[actual[i]][predicted[i]];
  }
  int64_t all_hits = 0;
  int64_t counted = 0;
  for (int64_t k = 0; k < classes; ++k) {
    const int64_t hits = found.confusion[k][k];
    all_hits += hits;
    found.precision.push_back(ratio(hits, predictions[k]));
    found.recall.push_back(ratio(hits, occurrences[k]));
    found.f1.push_back(ratio(2 * hits, predictions[k] + occurrences[k]));
    if (std::isnan(found.f1.back())) continue;
    found.macro_f1 += found.f1.back();
    ++counted;
  }
  found.macro_f1 *= ratio(1, counted);
  found.accuracy = ratio(all_hits, std::ssize(actual));
  return found;
}

}  // namespace tensorad::engine
