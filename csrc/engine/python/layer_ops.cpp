// The ops that layers are made of, with the names and arguments of tad.ops.
#include "engine/python/binding.h"

namespace tensorad::engine::python {

template <>
inline constexpr auto kNames<Activation> = names("activation", "none", "relu", "gelu", "gelu_tanh");
template <>
inline constexpr auto kNames<Reduction> = names("reduction", "sum", "mean", "none");

namespace {

template <Tensor (*kProduct)(const Tensor&, const Tensor&, const Tensor&, Activation)>
Tensor product(const Tensor& a, const Tensor& b, const Tensor& bias,
               std::optional<Activation> activation) {
  return kProduct(a, b, bias, activation.value_or(Activation::kNone));
}

Tensor contracted(const Tensor& a, const Tensor& b,
                  const std::variant<int, std::pair<Shape, Shape>>& dims) {
  if (const auto* pair = std::get_if<1>(&dims)) return tensordot(a, b, pair->first, pair->second);
  const int count = std::get<0>(dims);
  if (count < 0 || count > std::min(a.dim(), b.dim()))
    fail(Fault::kValue, "ops.tensordot: dims must be from 0 to ", std::min(a.dim(), b.dim()),
         ", but is ", count);
  Shape of_a;
  Shape of_b;
  for (int i = 0; i < count; ++i) {
    of_a.push_back(i - count);
    of_b.push_back(i);
  }
  return tensordot(a, b, of_a, of_b);
}

template <auto kConvolve>
Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
                 const std::variant<Shape, std::string>& padding, const Shape& dilation,
                 int64_t groups) {
  Convolution settings{stride, 0, dilation, groups};
  if (const auto* name = std::get_if<std::string>(&padding)) {
    settings.pads_to_same_size = *name == "same";
    if (*name != "same" && *name != "valid")
      fail(Fault::kValue, "engine: padding must be sizes, 'same' or 'valid', but is '", *name, "'");
  } else {
    settings.padding = std::get<Shape>(padding);
  }
  return kConvolve(x, weight, bias, settings);
}

void bind_windows(nb::module_& module) {
  using Stride = std::optional<int64_t>;
  const auto average = [](const Tensor& x, int64_t size, Stride stride, int64_t padding,
                          bool ceil_mode, bool count_include_pad) {
    return avg_pool1d(x, {size, stride, padding, ceil_mode}, count_include_pad);
  };
  const auto largest = [](const Tensor& x, int64_t size, Stride stride, int64_t padding,
                          int64_t dilation, bool ceil_mode,
                          bool return_indices) -> std::variant<Tensor, Indexed> {
    Indexed found = max_pool1d(x, {size, stride, padding, ceil_mode}, dilation);
    if (return_indices) return found;
    return found.values;
  };
  const auto stencil = [](const Tensor& x, const std::variant<Tensor, std::vector<double>>& weights,
                          int64_t iterations) {
    const auto* given = std::get_if<Tensor>(&weights);
    return stencil1d(x, given != nullptr ? *given : tensor(std::get<1>(weights), options_of(x)),
                     iterations);
  };
  for (const auto& [name, op] :
       {std::pair("conv1d", &convolved<conv1d>), std::pair("conv2d", &convolved<conv2d>)}) {
    module.def(name, adapted(op), "input"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1,
               "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1);
  }
  module
      .def("avg_pool1d", average, "input"_a, "kernel_size"_a, "stride"_a = nb::none(),
           "padding"_a = 0, "ceil_mode"_a = false, "count_include_pad"_a = true)
      .def("max_pool1d", largest, "input"_a, "kernel_size"_a, "stride"_a = nb::none(),
           "padding"_a = 0, "dilation"_a = 1, "ceil_mode"_a = false, "return_indices"_a = false)
      .def("moving_sum", moving_sum, "x"_a, "window"_a)
      .def("stencil1d", stencil, "x"_a, "weights"_a, "iterations"_a = 1);
}

Tensor attended(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                bool is_causal, std::optional<double> scale, bool enable_gqa) {
  return scaled_dot_product_attention(query, key, value, {mask, is_causal, scale, enable_gqa});
}

Tensor entropy(const Tensor& x, const Tensor& target, const Tensor& weight, int64_t ignore_index,
               Reduction reduction, double label_smoothing) {
  return cross_entropy(x, target, {weight, ignore_index, reduction, label_smoothing});
}

}  // namespace

void bind_layer_ops(nb::module_& module) {
  const auto weight = "weight"_a = nb::none();
  const auto bias = "bias"_a = nb::none();
  const auto activation = "activation"_a = nb::none();
  const auto eps = "eps"_a = 1e-5;
  const auto reduction = "reduction"_a = "mean";
  const nb::kw_only keywords;
  module.def("matmul", adapted(product<matmul>), "input"_a, "other"_a, keywords, bias, activation)
      .def("bmm", adapted(product<bmm>), "input"_a, "mat2"_a, keywords, bias, activation)
      .def("linear", adapted(product<linear>), "input"_a, "weight"_a, bias, keywords, activation)
      .def("tensordot", contracted, "a"_a, "b"_a, "dims"_a = 2)
      .def("layer_norm_linear", adapted(layer_norm_linear), "x"_a, "norm_weight"_a.none(),
           "norm_bias"_a.none(), "weight"_a, bias, eps)
      .def("layer_norm", adapted(layer_norm), "input"_a, "normalized_shape"_a, weight, bias, eps)
      .def("batch_norm", adapted(batch_norm), "input"_a, "running_mean"_a.none(),
           "running_var"_a.none(), weight, bias, "training"_a = false, "momentum"_a = 0.1, eps)
      .def("embedding", embedding, "input"_a, "weight"_a, "padding_idx"_a = nb::none())
      .def("scaled_dot_product_attention", adapted(attended), "query"_a, "key"_a, "value"_a,
           "attn_mask"_a = nb::none(), keywords, "is_causal"_a = false, "scale"_a = nb::none(),
           "enable_gqa"_a = false)
      .def("mse_loss", adapted(mse_loss), "input"_a, "target"_a, keywords, reduction)
      .def("binary_cross_entropy_with_logits", adapted(binary_cross_entropy_with_logits), "input"_a,
           "target"_a, weight, keywords, reduction, "pos_weight"_a = nb::none())
      .def("cross_entropy", adapted(entropy), "input"_a, "target"_a, weight, keywords,
           "ignore_index"_a = -100, reduction, "label_smoothing"_a = 0.0);
  bind_windows(module);
}

}  // namespace tensorad::engine::python
