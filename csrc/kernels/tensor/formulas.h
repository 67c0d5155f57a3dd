// Every elementwise op: its value and its derivatives, for any number type V. Kernels run these on
// registers, and the rules run them on whole tensors to get derivatives of any order.
//
//   value(x, p)            from the inputs x and the op's parameter p
//   gradient(i, g, x, p)   g times the derivative by input i; at a kink, PyTorch's
//   reads(i)               a mask of the inputs that this needs
#pragma once

#include "kernels/tensor/call.h"
#include "kernels/tensor/functions.h"

namespace tensorad::TENSORAD_TARGET::tensor {

enum class Slope : uint8_t {
  kOfInputs,
  kOfResult,  // `gradient` gets the result in place of the one input
  kLinear,    // it is 1 by the first input and the parameter by the second
  kOfParts,   // it is that of the ops that `value` is made of
  kNone,
};

template <int kCount, Slope kKind = Slope::kOfInputs>
struct Formula {
  static constexpr int kInputs = kCount;
  static constexpr Slope kSlope = kKind;
  static constexpr bool kHasKernelOfGradient =
      kKind == Slope::kOfInputs || kKind == Slope::kOfResult;
  static constexpr Role kFirst = Role::kData;
  static constexpr Role kResult = kKind == Slope::kNone ? Role::kFlag : Role::kData;
  // Whether constants are compared, and so must first be rounded to the dtype.
  static constexpr bool kCompares = kKind == Slope::kNone;
  static constexpr int reads(int /*input*/) { return (1 << kCount) - 1; }
};

// NOLINTBEGIN(bugprone-macro-parentheses): they declare members
#define TENSORAD_VALUE(name)                 \
  static constexpr const char* kName = name; \
  template <class V, class T = Element<V>>   \
  TENSORAD_INLINE static V value(const V* x, [[maybe_unused]] const V& p)
#define TENSORAD_GRADIENT                                               \
  template <class V, class T = Element<V>>                              \
  TENSORAD_INLINE static V gradient([[maybe_unused]] int i, const V& g, \
                                    [[maybe_unused]] const V* x, [[maybe_unused]] const V& p)
// NOLINTEND(bugprone-macro-parentheses)

template <class V>
TENSORAD_INLINE V sigmoid(const V& x) {
  return V(Element<V>(1)) / (exp(-x) + Element<V>(1));
}

// log(1 + exp(x)).
template <class V>
TENSORAD_INLINE V softplus(const V& x) {
  return select(x <= V(), V(), x) + log1p(exp(-abs(x)));
}

// g with the sign of x, and 0 at 0.
template <class V>
TENSORAD_INLINE V signed_as(const V& x, const V& g) {
  return keep(x > V(), g) - keep(x < V(), g);
}

template <class V>
TENSORAD_INLINE V rectified(const V& x) {
  return select(x <= V(), V(), x);
}

struct Copy : Formula<1> {
  TENSORAD_VALUE("copy") { return x[0]; }
  TENSORAD_GRADIENT { return g; }
  static constexpr int reads(int /*input*/) { return 0; }
};

struct Neg : Formula<1> {
  TENSORAD_VALUE("neg") { return -x[0]; }
  TENSORAD_GRADIENT { return -g; }
  static constexpr int reads(int /*input*/) { return 0; }
};

struct Abs : Formula<1> {
  TENSORAD_VALUE("abs") { return abs(x[0]); }
  TENSORAD_GRADIENT { return signed_as(x[0], g); }
};

struct Exp : Formula<1, Slope::kOfResult> {
  TENSORAD_VALUE("exp") { return exp(x[0]); }
  TENSORAD_GRADIENT { return g * x[0]; }
};

struct Log : Formula<1> {
  TENSORAD_VALUE("log") { return log(x[0]); }
  TENSORAD_GRADIENT { return g / x[0]; }
};

struct Sqrt : Formula<1, Slope::kOfResult> {
  TENSORAD_VALUE("sqrt") { return sqrt(x[0]); }
  TENSORAD_GRADIENT { return g / (x[0] * T(2)); }
};

struct Sin : Formula<1> {
  TENSORAD_VALUE("sin") { return sin(x[0]); }
  TENSORAD_GRADIENT { return g * cos(x[0]); }
};

struct Cos : Formula<1> {
  TENSORAD_VALUE("cos") { return cos(x[0]); }
  TENSORAD_GRADIENT { return -(g * sin(x[0])); }
};

struct Tanh : Formula<1, Slope::kOfResult> {
  TENSORAD_VALUE("tanh") { return tanh(x[0]); }
  TENSORAD_GRADIENT { return g * (V(T(1)) - (x[0] * x[0])); }
};

struct Sigmoid : Formula<1, Slope::kOfResult> {
  TENSORAD_VALUE("sigmoid") { return sigmoid(x[0]); }
  TENSORAD_GRADIENT { return g * (V(T(1)) - x[0]) * x[0]; }
};

struct Relu : Formula<1, Slope::kOfResult> {
  TENSORAD_VALUE("relu") { return rectified(x[0]); }
  TENSORAD_GRADIENT { return select(x[0] <= V(), V(), g); }
};

struct Softplus : Formula<1> {
  TENSORAD_VALUE("softplus") { return softplus(x[0]); }
  TENSORAD_GRADIENT { return g * sigmoid(x[0]); }
};

struct NormalCdf : Formula<1> {
  TENSORAD_VALUE("normal_cdf") { return normal_cdf(x[0]); }
  TENSORAD_GRADIENT { return g * normal_density(x[0]); }
};

struct Gelu : Formula<1> {
  TENSORAD_VALUE("gelu") { return x[0] * normal_cdf(x[0]); }
  TENSORAD_GRADIENT { return g * (normal_cdf(x[0]) + (x[0] * normal_density(x[0]))); }
};

// (1 + tanh(u)) / 2 is sigmoid(2u).
struct TanhGelu : Formula<1> {
  static constexpr double kLinear = 4 * kInverseSqrt2Pi;
  static constexpr double kCubic = 0.044715 * kLinear;

  TENSORAD_VALUE("tanh_gelu") { return x[0] * gate(x[0]); }
  TENSORAD_GRADIENT {
    const V s = gate(x[0]);
    return g * (s + (x[0] * s * (V(T(1)) - s) * ((x[0] * x[0] * T(3 * kCubic)) + T(kLinear))));
  }

  template <class V, class T = Element<V>>
  TENSORAD_INLINE static V gate(const V& x) {
    return sigmoid(x * ((x * x * T(kCubic)) + T(kLinear)));
  }
};

struct Add : Formula<2, Slope::kLinear> {
  TENSORAD_VALUE("add") { return x[0] + (x[1] * p); }
};

struct Mul : Formula<2> {
  TENSORAD_VALUE("mul") { return x[0] * x[1]; }
  TENSORAD_GRADIENT { return g * x[1 - i]; }
  static constexpr int reads(int input) { return 2 >> input; }
};

struct Div : Formula<2> {
  TENSORAD_VALUE("div") { return x[0] / x[1]; }
  TENSORAD_GRADIENT { return i == 0 ? g / x[1] : -(g * (x[0] / x[1] / x[1])); }
  static constexpr int reads(int input) { return 2 + input; }
};

struct Pow : Formula<2> {
  TENSORAD_VALUE("pow") { return power(x[0], x[1]); }
  TENSORAD_GRADIENT {
    if (i == 0) return select(x[1] == V(), V(), g * (x[1] * power(x[0], x[1] - T(1))));
    return g * select(x[0] == V() && x[1] >= V(), V(), power(x[0], x[1]) * log(x[0]));
  }
};

// At a tie the two share the derivative.
template <class V>
TENSORAD_INLINE V unless_beaten(const V& g, const V& own, const V& other) {
  return select(own < other, V(), select(own == other, g * Element<V>(0.5), g));
}

struct Maximum : Formula<2> {
  TENSORAD_VALUE("maximum") { return select(x[0] > x[1] || is_nan(x[0]), x[0], x[1]); }
  TENSORAD_GRADIENT { return unless_beaten(g, x[i], x[1 - i]); }
};

struct Minimum : Formula<2> {
  TENSORAD_VALUE("minimum") { return select(x[0] < x[1] || is_nan(x[0]), x[0], x[1]); }
  TENSORAD_GRADIENT { return unless_beaten(g, x[1 - i], x[i]); }
};

struct Clamp : Formula<3> {
  static constexpr bool kCompares = true;
  TENSORAD_VALUE("clamp") {
    const V raised = select(x[0] < x[1] || is_nan(x[1]), x[1], x[0]);
    return select(raised > x[2] || is_nan(x[2]), x[2], raised);
  }
  TENSORAD_GRADIENT {
    if (i == 0) return keep(x[0] >= x[1] && x[0] <= x[2], g);
    if (i == 2) return keep(x[0] > x[2] || x[2] < x[1], g);
    return keep(x[0] < x[1] && (x[1] < x[2] || x[2] == V(kInfinity<T>)), g);
  }
};

struct Where : Formula<3> {
  static constexpr Role kFirst = Role::kFlag;
  TENSORAD_VALUE("where") { return select(is_set(x[0]), x[1], x[2]); }
  TENSORAD_GRADIENT { return i == 1 ? keep(is_set(x[0]), g) : select(is_set(x[0]), V(), g); }
  static constexpr int reads(int /*input*/) { return 1; }
};

struct Axpy : Formula<3> {
  TENSORAD_VALUE("axpy") { return (x[0] * x[1]) + x[2]; }
  TENSORAD_GRADIENT { return i == 2 ? g : g * x[1 - i]; }
  static constexpr int reads(int input) { return 2 >> input; }
};

struct MulAddRelu : Formula<3> {
  TENSORAD_VALUE("mul_add_relu") { return rectified((x[0] * x[1]) + x[2]); }
  TENSORAD_GRADIENT { return Axpy::gradient(i, select((x[0] * x[1]) + x[2] <= V(), V(), g), x, p); }
};

// An element less a mean, times a scale, plus a bias.
struct Rescale : Formula<4> {
  TENSORAD_VALUE("rescale") { return ((x[0] - x[1]) * x[2]) + x[3]; }
  TENSORAD_GRADIENT {
    if (i >= 2) return i == 2 ? g * (x[0] - x[1]) : g;
    return i == 0 ? g * x[2] : -(g * x[2]);
  }
  static constexpr int reads(int input) { return std::array{4, 4, 3, 0}[input]; }
};

struct SquaredError : Formula<2> {
  TENSORAD_VALUE("squared_error") { return (x[0] - x[1]) * (x[0] - x[1]); }
  TENSORAD_GRADIENT { return g * ((x[i] - x[1 - i]) * T(2)); }
};

// The binary cross entropy of a logit, a target, a weight and a weight of positives.
struct LogitLoss : Formula<4> {
  TENSORAD_VALUE("logit_loss") {
    const V tail = log1p(exp(-abs(x[0])));
    return x[2] * (((V(T(1)) - x[1]) * (rectified(x[0]) + tail)) +
                   (x[3] * x[1] * (rectified(-x[0]) + tail)));
  }
  TENSORAD_GRADIENT {
    const V negative = V(T(1)) - x[1];
    if (i == 0) return g * x[2] * ((negative * sigmoid(x[0])) - (x[3] * x[1] * sigmoid(-x[0])));
    const V if_positive = softplus(-x[0]);
    if (i == 3) return g * x[2] * x[1] * if_positive;
    const V if_negative = softplus(x[0]);
    if (i == 1) return g * x[2] * ((x[3] * if_positive) - if_negative);
    return g * ((negative * if_negative) + (x[3] * x[1] * if_positive));
  }
};

struct Equal : Formula<2, Slope::kNone> {
  TENSORAD_VALUE("eq") { return keep(x[0] == x[1], V(T(1))); }
};
struct NotEqual : Formula<2, Slope::kNone> {
  TENSORAD_VALUE("ne") { return keep(x[0] != x[1], V(T(1))); }
};
struct Less : Formula<2, Slope::kNone> {
  TENSORAD_VALUE("lt") { return keep(x[0] < x[1], V(T(1))); }
};
struct LessEqual : Formula<2, Slope::kNone> {
  TENSORAD_VALUE("le") { return keep(x[0] <= x[1], V(T(1))); }
};

// The slopes of reductions. Each takes a factor, an element and the reduction's result.
struct ExtremeSlope : Formula<3, Slope::kOfParts> {
  TENSORAD_VALUE("extreme_slope") { return x[0] * keep(x[1] == x[2], V(T(1))); }
};
struct LogSumExpSlope : Formula<3, Slope::kOfParts> {
  TENSORAD_VALUE("logsumexp_slope") { return x[0] * exp(x[1] - x[2]); }
};
struct NormSlope : Formula<3, Slope::kOfParts> {
  TENSORAD_VALUE("norm_slope") {
    const V factor = select(x[2] == V(), V(), x[0]);
    const V share = x[1] / select(x[2] == V(), V(T(1)), x[2]);
    if (all(p == V(T(2)))) return factor * share;
    // The sign is the element's, since its share can underflow.
    const V size = select(x[1] == V() || x[2] == V(), V(T(1)), abs(share));
    return signed_as(x[1], factor) * power(size, p - T(1));
  }
};

#undef TENSORAD_VALUE
#undef TENSORAD_GRADIENT

// A formula here is an op in every front end.
using Formulas = List<Copy, Neg, Abs, Exp, Log, Sqrt, Sin, Cos, Tanh, Sigmoid, Relu, Softplus,
                      NormalCdf, Gelu, TanhGelu, Add, Mul, Div, Pow, Maximum, Minimum, Clamp, Where,
                      Axpy, MulAddRelu, Rescale, SquaredError, LogitLoss, Equal, NotEqual, Less,
                      LessEqual, ExtremeSlope, LogSumExpSlope, NormSlope>;
// These have a second op, which sums their values over some axes.
using SummedFormulas = List<Copy, Mul, SquaredError, LogitLoss, ExtremeSlope>;

}  // namespace tensorad::TENSORAD_TARGET::tensor
