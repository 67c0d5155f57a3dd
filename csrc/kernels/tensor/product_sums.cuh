// A warp's sums for 64 rows and 32 columns, in each arithmetic of sm_80.
//   add(a, b, row, column)        adds a stage, from a's line `row` and b's line `column`
//   place<patch>(stage)           stages 16 of the rows
#pragma once

#include "kernels/tensor/product_stages.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kWarpRows = 64;
inline constexpr int kWarpColumns = 32;

template <Math kMath>
TENSORAD_INLINE void add_product(float* d, const uint32_t* x, const uint32_t* y) {
#define TENSORAD_MMA(shape, type)                                            \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]))
  if constexpr (kMath == Math::kTf32) {
    TENSORAD_MMA("m16n8k8", "tf32");
  } else if constexpr (kMath == Math::kBFloat16) {
    TENSORAD_MMA("m16n8k16", "bf16");
  } else {
    TENSORAD_MMA("m16n8k16", "f16");
  }
#undef TENSORAD_MMA
}

TENSORAD_INLINE void add_product(double* d, double upper, double lower, double y) {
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

// The tensor cores would cut a float32 short, and so bias every sum toward zero.
TENSORAD_INLINE uint32_t rounded_to_tf32(uint32_t bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

// On the tensor cores.
template <Math kMath, class A, class B>
class WarpSums {
  using S = StorageOf<kMath>;

 public:
  TENSORAD_INLINE void add(const A& a, const B& b, int row, int column) {
    unrolled<2>([&]<int kK> {
      if constexpr (kMath == Math::kFloat64) {
        const int line = team_rank(0) / 4;
        const int k = (4 * kK) + (team_rank(0) % 4);
        double y[kWarpColumns / 8];
        unrolled<kWarpColumns / 8>([&]<int kJ> { y[kJ] = b(column + (8 * kJ) + line, k); });
        unrolled<kWarpRows / 16>([&]<int kI> {
          const double upper = a(row + (16 * kI) + line, k);
          const double lower = a(row + (16 * kI) + line + 8, k);
          unrolled<kWarpColumns / 8>(
              [&]<int kJ> { add_product(sums_[kI] + (4 * kJ), upper, lower, y[kJ]); });
        });
      } else {
        Packed<uint32_t, 4> y[kWarpColumns / 16];
        unrolled<kWarpColumns / 16>(
            [&]<int kJ> { y[kJ] = fragments<false>(b, column + (16 * kJ), kK); });
        unrolled<kWarpRows / 16>([&]<int kI> {
          const auto x = fragments<true>(a, row + (16 * kI), kK);
          unrolled<kWarpColumns / 8>([&]<int kJ> {
            add_product<kMath>(sums_[kI] + (4 * kJ), x.of, y[kJ / 2].of + (kJ % 2 * 2));
          });
        });
      }
    });
  }

  template <int kPatch>
  TENSORAD_INLINE void place(PatchStage<Real<S>>& stage) const {
    stage_fragments(sums_[kPatch], stage);
  }

 private:
  // Of 16 lines and one half of a stage's depth, as four matrices of 8 lines and a chunk. They go
  // by lines first for the first factor, and by depth first for the second.
  template <bool kIsFirst, class Stage>
  TENSORAD_INLINE static Packed<uint32_t, 4> fragments(const Stage& stage, int line, int half) {
    const int lane = team_rank(0);
    const auto line_of = [&](int matrix) {
      return line + (8 * (kIsFirst ? matrix % 2 : matrix / 2));
    };
    const auto k_of = [&](int matrix) {
      return kChunk<S> * ((2 * half) + (kIsFirst ? matrix / 2 : matrix % 2));
    };
    Packed<uint32_t, 4> x;
    if constexpr (Stage::kDeep) {
      x = load_matrices(&stage(line_of(lane / 8) + (lane % 8), k_of(lane / 8)));
    } else if constexpr (kMath == Math::kTf32) {
      unrolled<4>([&]<int kI> {
        x.of[kI] = __float_as_uint(stage(line_of(kI) + (lane / 4), k_of(kI) + (lane % 4)));
      });
    } else {
      x = load_matrices<true>(&stage(line_of(lane / 8), k_of(lane / 8) + (lane % 8)));
    }
    if constexpr (kMath == Math::kTf32)
      unrolled<4>([&]<int kI> { x.of[kI] = rounded_to_tf32(x.of[kI]); });
    return x;
  }

  Real<S> sums_[kWarpRows / 16][kWarpColumns / 2] = {};
};

// In plain arithmetic. The lanes are 8 down and 4 across. Any four neighbours are 2 by 2, which
// lets shared memory serve 16 lanes' chunks at once.
template <class A, class B>
class WarpSums<Math::kFloat32, A, B> {
  // A lane's lines of one factor.
  template <class Stage, int kLanes, int kLineCount>
  struct Lines {
    static constexpr int kCount = kLineCount;

    TENSORAD_INLINE static int at(int i) {
      const int lane = team_rank(0);
      const int own =
          kLanes == 8 ? (lane / 2 % 2) + (lane / 8 * 2) : (lane % 2) + (lane / 4 % 2 * 2);
      return Stage::kDeep ? own + (i * kLanes) : (4 * (own + (i / 4 * kLanes))) + (i % 4);
    }

    // Calls visit.operator()<i, k>(x) for four of the depth, in the order of memory.
    template <class Visit>
    TENSORAD_INLINE static void each(const Stage& stage, int line, int first, Visit visit) {
      unrolled<kCount>([&]<int kChunk> {
        constexpr int kI = Stage::kDeep ? kChunk : kChunk % (kCount / 4) * 4;
        constexpr int kK = Stage::kDeep ? 0 : kChunk / (kCount / 4);
        const auto x =
            *reinterpret_cast<const Packed<float, 4>*>(&stage(line + at(kI), first + kK));
        unrolled<4>([&]<int kJ> {
          visit.template operator()<Stage::kDeep ? kI : kI + kJ, Stage::kDeep ? kJ : kK>(x.of[kJ]);
        });
      });
    }
  };
  using Rows = Lines<A, 8, kWarpRows / 8>;
  using Columns = Lines<B, 4, kWarpColumns / 4>;

 public:
  TENSORAD_INLINE void add(const A& a, const B& b, int row, int column) {
    TENSORAD_UNROLL_BY(1)  // or the sums wander between registers, and into conflicts of banks
    for (int k = 0; k < kStageDepth<float>; k += 4) {
      float y[4][Columns::kCount];
      Columns::each(b, column, k, [&]<int kJ, int kK>(float x) { y[kK][kJ] = x; });
      Rows::each(a, row, k, [&]<int kI, int kK>(float x) {
        unrolled<Columns::kCount>([&]<int kJ> { sums_[kI][kJ] += x * y[kK][kJ]; });
      });
    }
  }

  template <int kPatch>
  TENSORAD_INLINE void place(PatchStage<float>& stage) const {
    unrolled<A::kDeep ? 2 : 4>([&]<int kN> {
      constexpr int kI = kN + (A::kDeep ? 2 * kPatch : kPatch / 2 * 4);
      if (Rows::at(kI) / 16 != kPatch) return;
      volatile float* row = stage[Rows::at(kI) % 16];  // wide stores would tie the sums to banks
      unrolled<8>([&]<int kJ> { row[Columns::at(kJ)] = sums_[kI][kJ]; });
    });
  }

 private:
  float sums_[Rows::kCount][Columns::kCount] = {};
};

}  // namespace tensorad::cuda::tensor
