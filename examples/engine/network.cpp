// Trains a small network to tell the points inside a circle from those outside: network [DEVICE]
#include <tensorad/engine.h>

#include <iostream>

using namespace tensorad::engine;

namespace {

struct Points {
  Tensor places, classes;
};

Points generate(int64_t count, const Options& options) {
  const Tensor places = uniform({count, 2}, -1, 1, options);
  return {places, lt(norm(places, 2, 1), 0.8).to(Dtype::kInt64)};
}

void report(const char* name, const nn::Module& model, const Points& points) {
  const NoGrad no_grad;
  const ClassificationMetrics found = classification_metrics(model(points.places), points.classes);
  std::cout << name << " accuracy " << found.accuracy << ", precision " << found.precision[1]
            << ", recall " << found.recall[1] << ", F1 " << found.f1[1] << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options{Dtype::kFloat32, Device::named(argc > 1 ? argv[1] : "cpu")};
  default_generator().seed(1);
  const Points points = generate(500, options);
  const Tensor targets = index_select(eye(2, 2, options), 0, points.classes);
  const nn::Sequential model(nn::Linear(2, 24, options), nn::ReLU(), nn::Linear(24, 16, options),
                             nn::ReLU(), nn::Linear(16, 12, options), nn::ReLU(),
                             nn::Linear(12, 8, options), nn::Tanh(), nn::Linear(8, 2, options),
                             nn::Sigmoid());
  const optim::SGD optimiser(model.parameters(), {.lr = 0.1, .momentum = 0.9});

  for (int epoch = 0; epoch <= 2000; ++epoch) {
    optimiser.zero_grad();
    const Tensor loss = mse_loss(model(points.places), targets);
    loss.backward();
    optimiser.step();
    if (epoch % 400 == 0) std::cout << "epoch " << epoch << ": loss " << loss.item() << '\n';
  }
  report("training", model, points);
  report("unseen", model, generate(2000, options));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
