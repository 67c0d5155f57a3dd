#include <tensorad/engine/tensor.h>

namespace tensorad::engine {
namespace {

constexpr int64_t kShownAtEachEnd = 3;

// NOLINTNEXTLINE(misc-no-recursion): once for each axis
void print(std::ostream& out, const Tensor& x) {
  if (x.dim() == 0) {
    if (is_floating(x.dtype())) {
      out << x.item();
    } else {
      out << x.item<int64_t>();
    }
    return;
  }
  out << '[';
  for (int64_t i = 0; i < x.size(0); ++i) {
    if (i > 0) out << ", ";
    if (i == kShownAtEachEnd && x.size(0) > (2 * kShownAtEachEnd) + 1) {
      out << "..., ";
      i = x.size(0) - kShownAtEachEnd;
    }
    print(out, x[i]);
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  if (!x.defined()) return out << "tensor(undefined)";
  out << "tensor(";
  print(out, x.detach());
  out << ", " << name_of(x.dtype());
  if (!x.device().is_cpu()) out << ", " << x.device();
  return out << (x.requires_grad() ? ", requires_grad)" : ")");
}

}  // namespace tensorad::engine
