// The ops of tad.ops that layers are made of, with the same meanings. An undefined tensor is
// absent.
#pragma once

#include <tensorad/engine/ops.h>

namespace tensorad::engine {

enum class Activation : uint8_t { kNone, kRelu, kGelu, kTanhGelu };

// The activation follows the bias.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias = {},
              Activation activation = Activation::kNone);
Tensor bmm(const Tensor& a, const Tensor& b, const Tensor& bias = {},
           Activation activation = Activation::kNone);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::kNone);
Tensor tensordot(const Tensor& a, const Tensor& b, const Integers& axes_of_a,
                 const Integers& axes_of_b);
Tensor layer_norm_linear(const Tensor& x, const Tensor& norm_weight, const Tensor& norm_bias,
                         const Tensor& weight, const Tensor& bias = {}, double eps = 1e-5);

Tensor layer_norm(const Tensor& x, const Integers& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
// In training it updates the running statistics, if there are any.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, bool training = false,
                  double momentum = 0.1, double eps = 1e-5);
Tensor embedding(const Tensor& indices, const Tensor& weight,
                 std::optional<int64_t> padding_idx = {});

// Each list has one value, or one for each axis.
struct Convolution {
  Integers stride = 1;
  Integers padding = 0;
  Integers dilation = 1;
  int64_t groups = 1;
  bool pads_to_same_size = false;
};
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Convolution& settings = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Convolution& settings = {});

struct Pooling {
  int64_t kernel_size = 1;
  std::optional<int64_t> stride{};  // the kernel's size, by default
  int64_t padding = 0;
  bool ceil_mode = false;
};
Tensor avg_pool1d(const Tensor& x, const Pooling& settings, bool count_include_pad = true);
Indexed max_pool1d(const Tensor& x, const Pooling& settings, int64_t dilation = 1);
Tensor moving_sum(const Tensor& x, int64_t window);
Tensor stencil1d(const Tensor& x, const Tensor& weights, int64_t iterations = 1);

struct Attention {
  Tensor mask{};  // added to the scores; or bools, true where a query sees a key
  bool is_causal = false;
  std::optional<double> scale{};
  bool enable_gqa = false;
};
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Attention& settings = {});

enum class Reduction : uint8_t { kSum, kMean, kNone };

// The target has the input's shape.
Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::kMean);
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target,
                                        const Tensor& weight = {},
                                        Reduction reduction = Reduction::kMean,
                                        const Tensor& pos_weight = {});

struct CrossEntropy {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::kMean;
  double label_smoothing = 0;
};
// The target holds classes, or probabilities in the input's shape.
Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropy& settings = {});

}  // namespace tensorad::engine
