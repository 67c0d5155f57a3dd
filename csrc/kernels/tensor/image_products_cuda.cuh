// Correlation over images of many channels on the GPU, as matrix products whose second factor is
// never formed. The operands are first copied with their channels last, so that what a tap of an
// output meets is a run of whole chunks. A pixel is an output's number in the whole batch, and the
// taps and their channels are the terms.
#pragma once

#include "kernels/tensor/image.h"
#include "kernels/tensor/padded_copy.cuh"
#include "kernels/tensor/product_warps.cuh"

namespace tensorad::cuda::tensor {

// [groups, rows, places, channels], with zeros that fill each place's last chunk.
template <class S>
struct ChannelsLast {
  Port port;
  int64_t pitch, size_of_group;

  // The sizes and strides are in that order, from the last.
  ChannelsLast(const Context& context, const Array& x, const std::array<int64_t, 4>& sizes) {
    const Array copy = padded_copy<S>(context, x, sizes);
    port = copy.port;
    pitch = copy.strides[1];
    size_of_group = copy.strides[3];
  }

  // The x of a job.
  ChannelsLast(const Context& context, const ImageCorrelation& job)
      : ChannelsLast(context,
                     {job.x,
                      {job.x_area(), 1, job.groups * job.channels * job.x_area(),
                       job.channels * job.x_area()}},
                     {job.channels, job.x_area(), job.batch, job.groups}) {}
};

// A product with a row for each filter, and the images that its second factor comes from.
template <class S>
struct ImageProduct : SplitProduct<S> {
  static constexpr int kHeight = 64;
  static constexpr int kWidth = 256;

  ImageCorrelation images;
  ChannelsLast<S> x;

  ImageProduct(const Context& context, const ImageCorrelation& images, const ChannelsLast<S>& x,
               const Array& first_factor, int64_t columns, int64_t depth, const Port& result,
               int64_t enough)
      : SplitProduct<S>(context, product(images, first_factor, columns, depth, result), kHeight,
                        kWidth, enough),
        images(images),
        x(x) {}

  static Product product(const ImageCorrelation& images, const Array& first_factor, int64_t columns,
                         int64_t depth, const Port& result) {
    TensorCall call;
    call.size('b') = images.groups;
    call.size('m') = images.filters;
    call.size('o') = columns;
    call.size('k') = depth;
    call.inputs[0] = first_factor;
    call.outputs[0].port = result;
    return Product(call);
  }
};

// A number in three digits, of which the last two have these bases: a pixel's sample, row and
// column, or a term's tap down, tap across and channel.
struct Digits {
  int high, middle, low;

  Digits() = default;
  TENSORAD_INLINE Digits(unsigned number, unsigned middles, unsigned lows)
      : high(number / lows / middles), middle(number / lows % middles), low(number % lows) {}

  TENSORAD_INLINE void add(int step, int middles, int lows) {
    for (low += step; low >= lows; low -= lows) {
      middle = middle + 1 < middles ? middle + 1 : 0;
      high += middle == 0 ? 1 : 0;
    }
  }
};

// Fills stages of the second factor. If they are deep, its lines are the pixels and its depth the
// terms; otherwise it is the other way round.
template <class Stage, int kThreads>
class ImageFiller : public StageShare<Stage, kThreads> {
  using Share = StageShare<Stage, kThreads>;
  using S = typename Share::S;
  static constexpr bool kDeep = Stage::kDeep;

 public:
  TENSORAD_INLINE ImageFiller(const ImageProduct<S>& job, int64_t group, int line, int first)
      : job_(job),
        start_(static_cast<const S*>(job.x.port.data) + (group * job.x.size_of_group)),
        term_((kDeep ? first : line) + Share::along(), job.images.across.taps, job.x.pitch) {
    unrolled<kDeep ? Share::kChunks : 1>([&]<int kI> {
      pixels_[kI] = Digits((kDeep ? line : first) + Share::row(kI), job.images.down.outputs,
                           job.images.across.outputs);
    });
  }

  TENSORAD_INLINE void fill(Stage& stage) {
    const ImageCorrelation& images = job_.images;
    if (images.down.spread == 1 && images.across.spread == 1) {
      fill<false>(stage);
    } else {
      fill<true>(stage);
    }
    if (kDeep) term_.add(kStageDepth<S>, images.across.taps, job_.x.pitch);
  }

 private:
  // ImageAxis::meets in 32 bits. It is beyond x if the tap meets nothing.
  template <bool kSpreads>
  TENSORAD_INLINE static unsigned element(const ImageAxis& axis, int output, int tap) {
    const int place = (output * static_cast<int>(axis.stride)) +
                      ((tap * static_cast<int>(axis.dilation)) - static_cast<int>(axis.padding));
    const auto spread = static_cast<int>(axis.spread);
    if (!kSpreads) return place;
    if (spread == 2) return place % 2 == 0 ? place >> 1 : -1;
    return place % spread == 0 ? place / spread : -1;
  }

  template <bool kSpreads>
  TENSORAD_INLINE void fill(Stage& stage) {
    const ImageCorrelation& images = job_.images;
    const unsigned height = images.down.length;
    const unsigned width = images.across.length;
    const int batch = term_.high < static_cast<int>(images.down.taps) ? images.batch : 0;
    unrolled<Share::kChunks>([&]<int kI> {
      Digits& pixel = pixels_[kDeep ? kI : 0];
      const unsigned row = element<kSpreads>(images.down, pixel.middle, term_.high);
      const unsigned column = element<kSpreads>(images.across, pixel.low, term_.middle);
      const bool exists = pixel.high < batch && row < height && column < width;
      const unsigned place = exists ? (((pixel.high * height) + row) * width) + column : 0;
      Share::send_for(stage, kI,
                      start_ + term_.low + (uint64_t{place} * static_cast<unsigned>(job_.x.pitch)),
                      exists ? kChunk<S> : 0);
      if (!kDeep) pixel.add(Share::kApart, images.down.outputs, images.across.outputs);
    });
  }

  const ImageProduct<S>& job_;
  const S* start_;
  Digits term_;
  Digits pixels_[kDeep ? Share::kChunks : 1];
};

// A filter's sums for some pixels, which may be of several samples.
template <class S>
TENSORAD_INLINE void write_pixels(const ImageCorrelation& job, const Product::Corner& at, int count,
                                  Real<S>* sums) {
  const int64_t filter = (at.sample * job.filters) + at.row;
  const Real<S> bias = read_or_constant<S>(job.bias, filter);
  unrolled<kChunk<S>>([&]<int kI> { sums[kI] += bias; });
  const unsigned area = job.y_area();
  const auto place = [&](unsigned pixel) {
    return (((pixel / area * job.groups * job.filters) + filter) * area) + (pixel % area);
  };
  if ((static_cast<unsigned>(at.column) % area) + count <= area)
    return store<S, S>(job.y, place(at.column), 1, count, sums);
  unrolled<kChunk<S>>([&]<int kI> {
    if (kI < count) write<S>(job.y, place(at.column + kI), sums[kI]);
  });
}

template <class Tile>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kResident)
    image_product_kernel(const __grid_constant__ ImageProduct<typename Tile::S> job) {
#if __CUDA_ARCH__ >= 800
  const auto task = job.task(blockIdx.x, Tile::kHeight, Tile::kWidth);
  const Product::Corner& at = task.corner;
  Tile::multiply(
      StageFiller<typename Tile::A, Tile::kThreads>(job.a, at.sample, at.row, task.first,
                                                    task.depth),
      ImageFiller<typename Tile::B, Tile::kThreads>(job, at.sample, at.column, task.first),
      task.depth, job.a.lines - at.row, job.b.lines - at.column,
      [&](int row, int column, int count, auto* sums) {
        const Product::Corner own{at.sample, at.row + row, at.column + column};
        if constexpr (Tile::B::kDeep) {
          write_pixels<typename Tile::S>(job.images, own, count, sums);
        } else {
          job.write(task.split, own, count, sums);
        }
      });
#endif
}

template <class S>
class ImageProducts {
 public:
  // The batch must not be empty.
  ImageProducts(const Context& context, const ImageCorrelation& job)
      : context_(context), job_(job) {}

  void value() const { correlate(job_, {context_, job_}); }

  // The job's y is the cotangent.
  void gradients(const Port& by_x, const Port& by_weights) const {
    const ImageCorrelation back = job_.transposed(by_x);
    const ChannelsLast<S> cotangents(context_, back);
    if (by_x.data != nullptr) correlate(back, cotangents);
    if (by_weights.data == nullptr) return;
    const ChannelsLast<S> x(context_, job_);
    const int64_t terms = job_.taps() * x.pitch;
    const Port sums{context_.allocate<S>(job_.groups * job_.filters * terms), 0, x.port.dtype};
    const Array factor{cotangents.port, {cotangents.pitch, 1, cotangents.size_of_group}};
    run<false>({context_, job_, x, factor, terms, job_.batch * job_.y_area(), sums,
                2 * device_attribute(cudaDevAttrMultiProcessorCount)});
    TensorCall copy{context_, 0, sums.dtype};
    copy.sizes = {job_.taps(), job_.channels, job_.groups * job_.filters, 1, 1, 1, 1, 1};
    copy.inputs[0] = {sums, {x.pitch, 1, terms}};
    copy.outputs[0] = {by_weights, {1, job_.taps(), job_.channels * job_.taps()}};
    map_formula(copy);
  }

 private:
  void correlate(const ImageCorrelation& job, const ChannelsLast<S>& x) const {
    const ChannelsLast<S> weights(
        context_,
        {job.weights, {job.first_tap(0, 0, 1), 1, job.first_tap(0, 1, 0), job.first_tap(1, 0, 0)}},
        {job.channels, job.taps(), job.filters, job.groups});
    const int64_t terms = job.taps() * x.pitch;
    run<true>({context_,
               job,
               x,
               {weights.port, {1, terms, weights.size_of_group}},
               job.batch * job.y_area(),
               terms,
               job.y,
               1});
  }

  template <bool kDeep>
  void run(const ImageProduct<S>& product) const {
    with_math<S>(job_.y.dtype, job_.allows_tf32, [&]<Math kMath> {
      using Tile = WarpTile<kMath, ImageProduct<S>::kHeight, ImageProduct<S>::kWidth, kDeep, kDeep>;
      Tile::launch(context_, image_product_kernel<Tile>, product.tasks(), product);
    });
    product.total_partials(context_);
  }

  const Context& context_;
  const ImageCorrelation& job_;
};

// Pixels and terms are numbered in 32 bits.
inline bool fits_products(const ImageCorrelation& job) {
  constexpr int64_t kMost = 1 << 30;
  return job.has_short_sides() && job.x_area() > 0 &&
         job.batch * larger(job.x_area(), job.y_area()) < kMost &&
         (larger(job.channels, job.filters) + kChunk<Half>)*job.taps() < kMost;
}

}  // namespace tensorad::cuda::tensor
