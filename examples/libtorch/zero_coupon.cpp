// Calls torch.ops.tensorad from LibTorch, without Python: zero_coupon PATH/libtensorad_torch.so
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/full.h>
#include <dlfcn.h>

#include <iostream>

int main(int argc, char** argv) try {
  // Loading the library registers its ops, with their derivatives.
  if (argc != 2 || dlopen(argv[1], RTLD_NOW) == nullptr) {
    std::cerr << (argc != 2 ? "give the path of libtensorad_torch.so" : dlerror()) << '\n';
    return 1;
  }
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("tensorad::zero_coupon_price", "");

  const auto number = [](double x) { return at::full({}, x, at::kDouble); };
  const at::Tensor rate = number(0.04).requires_grad_();
  torch::jit::Stack stack{number(1000), number(5), rate,
                          number(0.01)};  // face, maturity, .., spread
  op.callBoxed(stack);
  const at::Tensor price = stack.at(0).toTensor();
  price.backward();
  std::cout.precision(10);
  std::cout << "price " << price.item<double>() << "\nby rate " << rate.grad().item<double>()
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
