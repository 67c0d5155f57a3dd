// Matrix products for sm_80 and later. A block owns 128 x 128 results, and each of its eight warps
// 64 x 32. The factors come through a ring of stages in shared memory, by asynchronous copies.
// Halves and float64 use the tensor cores, and float32 plain arithmetic.
#pragma once

#include "kernels/tensor/product_tiles.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kProductSide = 128;
template <class S>
inline constexpr int kStageDepth = 64 / sizeof(S);
template <class S>
inline constexpr int kProductStages = sizeof(S) == 8 ? 3 : 4;

// One factor's part of a stage, laid out as in memory. The padding keeps a read's rows in different
// banks.
template <class S, bool kDeep>
struct alignas(16) FactorStage {
  static constexpr int kRows = kDeep ? kProductSide : kStageDepth<S>;
  static constexpr int kRun = kDeep ? kStageDepth<S> : kProductSide;
  static constexpr int kPitch = kRun + (sizeof(S) == 8 ? 4 : kChunk<S>);

  S of[kRows][kPitch];

  TENSORAD_INLINE const S& operator()(int line, int k) const {
    return kDeep ? of[line][k] : of[k][line];
  }

  TENSORAD_INLINE Packed<S, 4> four_deep(int line, int k) const {
    if constexpr (kDeep) {
      return *reinterpret_cast<const Packed<S, 4>*>(&of[line][k]);
    } else {
      return {of[k][line], of[k + 1][line], of[k + 2][line], of[k + 3][line]};
    }
  }

  // Four 8 x 8 matrices of halves, whose corners the four eights of lanes name.
  TENSORAD_INLINE uint4 fragments(int line, int k) const {
    const int row = team_rank(0) % 8;
    const uint32_t address = shared_address(kDeep ? &of[line + row][k] : &of[k + row][line]);
    uint4 x;
    if constexpr (kDeep) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                   : "r"(address)
                   : "memory");
    }
    return x;
  }
};

// A thread's two chunks of each stage of a factor. What lies beyond the factor arrives as zeros.
template <class S, bool kDeep>
class StageFiller {
  using Stage = FactorStage<S, kDeep>;
  static constexpr int kAcross = Stage::kRun / kChunk<S>;
  static constexpr int kApart = kBlockThreads / kAcross;  // rows, between the two

 public:
  TENSORAD_INLINE StageFiller(const Factor& x, int64_t sample, int64_t line, int64_t first,
                              int64_t depth)
      : origin_(static_cast<const S*>(x.port.data)),
        pitch_(kDeep ? x.line_stride : x.depth_stride) {
    line += kDeep ? row() : along();
    first += kDeep ? along() : row();
    next_ = origin_ + (sample * x.batch_stride) + (line * x.line_stride) + (first * x.depth_stride);
    lines_left_ = static_cast<int>(smaller<int64_t>(x.lines - line, kProductSide));
    depth_left_ = depth - first;
  }

  TENSORAD_INLINE void fill(Stage& stage) {
    const int depths = static_cast<int>(smaller<int64_t>(depth_left_, kProductSide));
    const int rows = kDeep ? lines_left_ : depths;
    const int count = larger(smaller(kDeep ? depths : lines_left_, kChunk<S>), 0);
    unrolled<2>([&]<int kI> {
      const int bytes = kI * kApart < rows ? count * sizeof(S) : 0;
      const S* source = bytes > 0 ? next_ + (kI * kApart * pitch_) : origin_;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       shared_address(&stage.of[row() + (kI * kApart)][along()])),
                   "l"(source), "r"(bytes)
                   : "memory");
    });
    next_ += kStageDepth<S> * (kDeep ? 1 : pitch_);
    depth_left_ -= kStageDepth<S>;
  }

 private:
  TENSORAD_INLINE static int row() { return threadIdx.x / kAcross; }
  TENSORAD_INLINE static int along() { return threadIdx.x % kAcross * kChunk<S>; }

  const S* origin_;
  int64_t pitch_;
  const S* next_;
  int lines_left_;
  int64_t depth_left_;
};

// Each adds a stage to a warp's four patches, which start at a's line `row` and b's line `column`.
template <Dtype kHalf, bool kA, bool kB>
TENSORAD_INLINE void add_stage(const FactorStage<Half, kA>& a, const FactorStage<Half, kB>& b,
                               int row, int column, float (&sums)[4][kPatchSums]) {
  const int low = team_rank(0) & 8;
  const int high = (team_rank(0) & 16) / 2;
  unrolled<kStageDepth<Half> / 16>([&]<int kK> {
    const uint4 y[] = {b.fragments(column + high, (16 * kK) + low),
                       b.fragments(column + 16 + high, (16 * kK) + low)};
    unrolled<4>([&]<int kPatch> {
      const uint4 x = a.fragments(row + (16 * kPatch) + low, (16 * kK) + high);
      unrolled<4>([&]<int kEight> {
        float* d = sums[kPatch] + (4 * kEight);
        const uint4& both = y[kEight / 2];
        const uint2 own = kEight % 2 == 0 ? uint2{both.x, both.y} : uint2{both.z, both.w};
#define TENSORAD_MMA(type)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(own.x), "r"(own.y))
        if constexpr (kHalf == Dtype::kBFloat16) {
          TENSORAD_MMA("bf16");
        } else {
          TENSORAD_MMA("f16");
        }
#undef TENSORAD_MMA
      });
    });
  });
}

TENSORAD_INLINE void add_16x8x4(double* d, double upper, double lower, double y) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, "
      "%2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(upper), "d"(lower), "d"(y));
#else
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(upper), "d"(lower), "d"(y));
#endif
}

template <Dtype, bool kA, bool kB>
TENSORAD_INLINE void add_stage(const FactorStage<double, kA>& a, const FactorStage<double, kB>& b,
                               int row, int column, double (&sums)[4][kPatchSums]) {
  const int line = team_rank(0) / 4;
  unrolled<kStageDepth<double> / 4>([&]<int kK> {
    const int k = (4 * kK) + (team_rank(0) % 4);
    double y[4];
    unrolled<4>([&]<int kEight> { y[kEight] = b(column + (8 * kEight) + line, k); });
    unrolled<4>([&]<int kPatch> {
      const double upper = a(row + (16 * kPatch) + line, k);
      const double lower = a(row + (16 * kPatch) + line + 8, k);
      unrolled<4>(
          [&]<int kEight> { add_16x8x4(sums[kPatch] + (4 * kEight), upper, lower, y[kEight]); });
    });
  });
}

template <Dtype, bool kA, bool kB>
TENSORAD_INLINE void add_stage(const FactorStage<float, kA>& a, const FactorStage<float, kB>& b,
                               int row, int column, float (&sums)[4][kPatchSums]) {
  row += team_rank(0) / 4;
  column += team_rank(0) % 4 * 2;
  unrolled<kStageDepth<float> / 4>([&]<int kK> {
    Packed<float, 4> y[8];
    unrolled<8>([&]<int kJ> { y[kJ] = b.four_deep(column + (kJ / 2 * 8) + (kJ % 2), 4 * kK); });
    unrolled<8>([&]<int kI> {
      const auto x = a.four_deep(row + (8 * kI), 4 * kK);
      unrolled<4 * 8>([&]<int kN> {
        constexpr int kJ = kN % 8;
        sums[kI / 2][(kJ / 2 * 4) + (kI % 2 * 2) + (kJ % 2)] += x.of[kN / 8] * y[kJ].of[kN / 8];
      });
    });
  });
}

template <class S, bool kA, bool kB>
union ProductMemory {
  struct {
    FactorStage<S, kA> a;
    FactorStage<S, kB> b;
  } stages[kProductStages<S>];
  PatchStage<Real<S>> patches[kBlockThreads / kWarpSize];
};

template <class S, bool kA, bool kB, Dtype kHalf>
__global__ void __launch_bounds__(kBlockThreads, sizeof(S) == 8 ? 1 : 2)
    warp_product_kernel(const __grid_constant__ SplitProduct<S> job) {
#if __CUDA_ARCH__ >= 800
  constexpr int kStages = kProductStages<S>;
  extern __shared__ __align__(16) char product_memory[];
  auto& memory = *reinterpret_cast<ProductMemory<S, kA, kB>*>(product_memory);
  const auto task = job.task(blockIdx.x, kProductSide, kProductSide, kStageDepth<S>);
  const Product::Corner& at = task.corner;
  StageFiller<S, kA> from_a(job.a, at.sample, at.row, task.first, job.depth);
  StageFiller<S, kB> from_b(job.b, at.sample, at.column, task.first, job.depth);
  const auto send_for = [&](int step) {
    if (step < task.steps) {
      from_a.fill(memory.stages[step % kStages].a);
      from_b.fill(memory.stages[step % kStages].b);
    }
    asm volatile("cp.async.commit_group;");
  };
  for (int step = 0; step < kStages - 1; ++step) send_for(step);

  const int warp = threadIdx.x / kWarpSize;
  const int row = warp / 4 * 64;
  const int column = warp % 4 * 32;
  const bool has_results = at.row + row < job.a.lines && at.column + column < job.b.lines;
  Real<S> sums[4][kPatchSums] = {};
  for (int step = 0; step < task.steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();  // this stage has arrived, and no warp still reads the one before
    send_for(step + kStages - 1);
    const auto& stage = memory.stages[step % kStages];
    if (has_results) add_stage<kHalf>(stage.a, stage.b, row, column, sums);
  }
  __syncthreads();
  unrolled<4>([&]<int kPatch> {
    write_patch(job, task.split, {at.sample, at.row + row + (16 * kPatch), at.column + column},
                sums[kPatch], memory.patches[warp]);
  });
#endif
}

template <class S>
void multiply_by_warps(const Context& context, const Product& product, int processors) {
  const SplitProduct<S> job(context, product, kProductSide, kProductSide, 2 * processors);
  with_layouts<S>(job, [&]<bool kA, bool kB, Dtype kHalf> {
    const auto kernel = warp_product_kernel<S, kA, kB, kHalf>;
    constexpr int kBytes = sizeof(ProductMemory<S, kA, kB>);
    cudaFuncAttributes built{};
    driver::check(cudaFuncGetAttributes(&built, kernel));
    if (built.ptxVersion < 80)
      fail(Fault::kDevice, "ops.product: matrix products need a build for sm_80 or later");
    driver::check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
    kernel<<<grid_of(job.tasks()), kBlockThreads, kBytes,
             static_cast<cudaStream_t>(context.stream)>>>(job);
    driver::check(cudaGetLastError());
  });
  job.total_partials(context);
}

}  // namespace tensorad::cuda::tensor
