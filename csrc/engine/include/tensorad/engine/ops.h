// The memory-bound ops of tad.ops, with the same meanings. They broadcast and promote as in
// PyTorch, and a 0-d CPU tensor mixes with those of a GPU.
#pragma once

#include <tensorad/engine/tensor.h>

namespace tensorad::engine {

// These three, the comparisons and the logic also take integers alone.
Tensor add(const Numeric& a, const Numeric& b, double alpha = 1);
Tensor sub(const Numeric& a, const Numeric& b, double alpha = 1);
Tensor mul(const Numeric& a, const Numeric& b);
Tensor div(const Numeric& a, const Numeric& b);
Tensor pow(const Numeric& base, const Numeric& exponent);
Tensor maximum(const Numeric& a, const Numeric& b);
Tensor minimum(const Numeric& a, const Numeric& b);
Tensor axpy(const Numeric& alpha, const Numeric& x, const Numeric& y);
Tensor mul_add_relu(const Numeric& a, const Numeric& b, const Numeric& c);
Tensor clamp(const Tensor& x, const std::optional<Numeric>& min,
             const std::optional<Numeric>& max = {});
Tensor where(const Tensor& condition, const Numeric& yes, const Numeric& no);

Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor normal_cdf(const Tensor& x);
enum class Approximation : uint8_t { kNone, kTanh };
Tensor gelu(const Tensor& x, Approximation approximate = Approximation::kNone);

Tensor eq(const Numeric& a, const Numeric& b);
Tensor ne(const Numeric& a, const Numeric& b);
Tensor lt(const Numeric& a, const Numeric& b);
Tensor le(const Numeric& a, const Numeric& b);
inline Tensor gt(const Numeric& a, const Numeric& b) { return lt(b, a); }
inline Tensor ge(const Numeric& a, const Numeric& b) { return le(b, a); }
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
inline Tensor logical_not(const Tensor& x) { return eq(x, 0); }

inline Tensor operator+(const Numeric& a, const Numeric& b) { return add(a, b); }
inline Tensor operator-(const Numeric& a, const Numeric& b) { return sub(a, b); }
inline Tensor operator*(const Numeric& a, const Numeric& b) { return mul(a, b); }
inline Tensor operator/(const Numeric& a, const Numeric& b) { return div(a, b); }
inline Tensor operator-(const Tensor& x) { return neg(x); }

struct Indexed {
  Tensor values, indices;
};

Tensor sum(const Tensor& x, const Integers& dim = {}, bool keepdim = false);  // it counts bools
Tensor mean(const Tensor& x, const Integers& dim = {}, bool keepdim = false);
Tensor amax(const Tensor& x, const Integers& dim = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Integers& dim = {}, bool keepdim = false);
Indexed max(const Tensor& x, int64_t dim, bool keepdim = false);
Indexed min(const Tensor& x, int64_t dim, bool keepdim = false);
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor var(const Tensor& x, const Integers& dim = {}, bool keepdim = false, double correction = 1);
Tensor stddev(const Tensor& x, const Integers& dim = {}, bool keepdim = false,
              double correction = 1);
Tensor norm(const Tensor& x, double p = 2, const Integers& dim = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Integers& dim, bool keepdim = false);
Tensor dot(const Tensor& a, const Tensor& b);
// The sum over the axes along which that shape broadcasts to x's.
Tensor sum_to(const Tensor& x, const Shape& shape);

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);
Tensor cumsum(const Tensor& x, int64_t dim);
Tensor diff(const Tensor& x, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
            const Tensor& append = {});
Indexed topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true);
Tensor histc(const Tensor& x, int64_t bins = 100, double min = 0, double max = 0);

struct Partitioned {
  Tensor values, count_below;
};
Partitioned partition(const Tensor& x, const Numeric& pivot);

}  // namespace tensorad::engine
