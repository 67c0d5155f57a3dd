// Short lists of integers: sizes, strides and axes.
#pragma once

#include <tensorad/error.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <ostream>
#include <span>

namespace tensorad::engine {

inline constexpr int kMaxRank = 8;

// It has room for a little more than a tensor's axes.
class Shape {
 public:
  using value_type = int64_t;

  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] int rank() const { return count_; }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  int64_t& operator[](size_t i) { return values_[i]; }
  const int64_t& operator[](size_t i) const { return values_[i]; }
  [[nodiscard]] int64_t* begin() { return values_.data(); }
  [[nodiscard]] int64_t* end() { return values_.data() + count_; }
  [[nodiscard]] const int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const int64_t* end() const { return values_.data() + count_; }

  void push_back(int64_t value) {
    if (size() == values_.size())
      fail(Fault::kValue, "engine: a tensor may have ", kMaxRank, " axes, but one has more");
    values_[count_++] = value;
  }

  // Those from `first` up to `last`. Negative places count from the end, and both are clipped.
  [[nodiscard]] Shape part(int first, int last = kMaxRank + 2) const {
    const auto place = [&](int i) { return std::clamp(i < 0 ? i + count_ : i, 0, count_); };
    return Shape({begin() + place(first), begin() + std::max(place(first), place(last))});
  }

  // These, and then those.
  [[nodiscard]] Shape then(const Shape& more) const {
    Shape both = *this;
    for (const int64_t value : more) both.push_back(value);
    return both;
  }

  [[nodiscard]] int64_t product() const {
    int64_t total = 1;
    for (const int64_t value : *this) total *= value;
    return total;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    bool same = a.count_ == b.count_;
    for (int i = 0; same && i < a.count_; ++i) same = a[i] == b[i];
    return same;
  }

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    out << '[';
    for (int i = 0; i < shape.count_; ++i) out << (i > 0 ? ", " : "") << shape[i];
    return out << ']';
  }

 private:
  std::array<int64_t, kMaxRank + 2> values_{};
  int count_ = 0;
};

// An argument that is one integer or several. As the axes of a reduction, none means all.
struct Integers : Shape {
  using Shape::Shape;
  Integers() = default;
  Integers(int64_t one) : Shape{one} {}
  Integers(const Shape& several) : Shape(several) {}
};

// The shape that both broadcast to.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace tensorad::engine
