#include <limits>
#include <sstream>

#include "tools.h"

namespace tensorad::engine::testing {
namespace {

TEST_F(Engine, AViewKeepsItsStorage) {
  const Tensor view = arange(0, 12).reshape({3, 4}).transpose().slice(0, {.start = -1, .step = -2});
  EXPECT_EQ(view.strides(), (Shape{-2, 4}));
  EXPECT_EQ(view.to_vector(), (Values{3, 7, 11, 1, 5, 9}));
  EXPECT_EQ(sum(view, 1).to_vector(), (Values{21, 15}));
}

TEST_F(Engine, SlicesTakeAnyIntegers) {
  using Limits = std::numeric_limits<int64_t>;
  const Tensor x = arange(0, 6).reshape({3, 2}).select(1, 0);
  EXPECT_EQ(x.slice(0, {Limits::min(), Limits::max(), Limits::max()}).to_vector(), Values{0});
  EXPECT_EQ(x.slice(0, {Limits::max(), Limits::min(), Limits::min()}).to_vector(), Values{4});
  expect_error([&] { static_cast<void>(x.slice(0, {.step = 0})); }, "step");
  expect_error([&] { static_cast<void>(x[Limits::min()]); }, "range");
  expect_error([&] { static_cast<void>(x.reshape({Limits::max(), 4, -1})); }, "");
}

TEST_F(Engine, AShapeBeyondAnyMemoryIsOutOfMemory) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_THROW(empty({kMost, kMost}), OutOfMemory);
  expect_error([] { static_cast<void>(empty({kMost, kMost})); }, "out of memory");
}

TEST_F(Engine, ABufferLivesAsLongAsItsLastView) {
  auto values = std::make_shared<std::array<float, 4>>(std::array{1.F, 2.F, 3.F, 4.F});
  const std::weak_ptr<const void> watch = values;
  Tensor last =
      from_buffer({&values->back(), Dtype::kFloat32, {2, 2}, Shape{-1, -2}, {}, values})[1];
  last.mul_(10);
  EXPECT_EQ(*values, (std::array{10.F, 2.F, 30.F, 4.F}));
  values.reset();
  EXPECT_EQ(last.to_vector(), (Values{30, 10}));
  last = {};
  EXPECT_TRUE(watch.expired());
}

struct ManagedTensor {
  struct {
    void* data;
    struct {
      int32_t device_type, device_id;
    } device;
    int32_t ndim;
    struct {
      uint8_t code, bits;
      uint16_t lanes;
    } dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
  } dl_tensor;
  void* manager_ctx;
  void (*deleter)(ManagedTensor*);
};

TEST_F(Engine, DlpackHandsOverOwnership) {
  const Tensor x = from_dlpack(to_dlpack<ManagedTensor>(arange(0, 4).reshape({2, 2}).transpose()));
  EXPECT_EQ(x.to_vector(), (Values{0, 2, 1, 3}));
  auto* vectors = to_dlpack<ManagedTensor>(ones({2}));
  vectors->dl_tensor.dtype.lanes = 4;
  EXPECT_THROW(from_dlpack(vectors), Error);
}

template <class View, class... Index>
concept TakesIndices = requires(View view, Index... index) { view(index...); };
template <class View, int64_t... kIndex>
concept HasElement = requires(View view) { view.template at<kIndex...>(); };

using Fixed = TypedView<double, 2, 3>;
using Rows = TypedView<const double, kAnySize, 3>;
static_assert(TakesIndices<Fixed, int, int> && !TakesIndices<Fixed, int>);
static_assert(HasElement<Fixed, 1, 2> && !HasElement<Fixed, 2, 0> && !HasElement<Rows, 0, 0>);
static_assert(std::convertible_to<Fixed, Rows> && !std::convertible_to<Rows, Fixed>);
static_assert(!std::convertible_to<Fixed, TypedView<double, 3, 2>>);

TEST_F(Engine, ATypedViewFollowsTheStrides) {
  const Tensor x = zeros({2, 3}, {.order = Order::kColumnMajor});
  const Fixed view(x);
  view(0, 1) = 5;
  view.at<1, 2>() = 7;
  EXPECT_EQ(x.to_vector(), (Values{0, 5, 0, 0, 0, 7}));
  EXPECT_EQ(Rows(x.slice(0, {.step = -1}))(0, 2), 7);
  expect_error([&] { Rows{x.transpose()}; }, "but got float64 of shape [3, 2]");
  expect_error([&] { Rows{x.to(Dtype::kFloat32)}; }, "but got float32");
}

TEST_F(Engine, EveryDtypeIsConvertedJoinedAndPrinted) {
  for (int number = 0; number < kDtypes; ++number) {
    const Tensor x = eye(2, 3, {static_cast<Dtype>(number)});
    const Tensor joined = index_select(cat({x, triu(x, 1)}), 0, tensor(std::array{-3, 2}));
    EXPECT_EQ(joined.to_vector<int32_t>(), (std::vector{0, 1, 0, 0, 0, 0}));
    std::ostringstream text;
    text << stack({x, x}).expand({40, -1, -1, -1});
    EXPECT_NE(text.str().find(name_of(x.dtype())), std::string::npos);
  }
}

TEST_F(Engine, RandomTensorsHaveTheirRanges) {
  EXPECT_EQ(sum(permutation(100).to(Dtype::kFloat64)).item(), 4950);
  EXPECT_EQ(multinomial(tensor({0, 3, 0}), 4, true).to_vector(), Values(4, 1));
  EXPECT_EQ(integers({2}, -5, -4).to_vector(), Values(2, -5));
  EXPECT_GE(amin(exponential({99})).item(), 0);
}

}  // namespace
}  // namespace tensorad::engine::testing
