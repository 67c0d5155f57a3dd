// The GPU's side of map.h. Each kernel has a second form for whole chunks, which is the usual case.
// Without the tests of count and alignment it needs half the instructions.
#pragma once

#include "kernels/tensor/small_space.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kBlockThreads = 256;

inline int device_attribute(cudaDeviceAttr which) {
  int device = 0;
  int value = 0;
  driver::check(cudaGetDevice(&device));
  driver::check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

inline dim3 grid_of(int64_t blocks) {
  if (blocks > driver::kMaxBlocks)
    fail(Fault::kValue, "ops: the tensor has too many rows for a GPU");
  return {static_cast<unsigned>(blocks)};
}

template <class... Arguments>
void launch_blocks(const Context& context, void (*kernel)(Arguments...), int64_t blocks,
                   int threads, const Arguments&... arguments) {
  kernel<<<grid_of(blocks), threads, 0, static_cast<cudaStream_t>(context.stream)>>>(arguments...);
  driver::check(cudaGetLastError());
}

// Whether every chunk is Whole, and a lone input is not repeated. `other`, if given, has the call's
// remaining axes.
template <class S, class Kernel, int kOperands>
bool has_whole_chunks(const Ports<S, Kernel>& ports, const Space<kOperands>& chunks,
                      const Space<kOperands>* other = nullptr) {
  bool whole = chunks.sizes[0] % kChunk<S> == 0;
  for (int i = 0; i < Kernel::kInputs + Kernel::kOutputs; ++i) {
    const bool is_repeated = ports.port[i].data == nullptr || chunks.strides[0][i] == 0;
    if (i < Kernel::kInputs ? is_repeated && Kernel::kInputs > 1 : ports.port[i].data == nullptr)
      continue;
    whole &= !is_repeated && chunks.strides[0][i] == 1 && is_aligned(ports.port[i]);
    for (int axis = 1; axis < chunks.rank; ++axis)
      whole &= chunks.strides[axis][i] % kChunk<S> == 0;
    for (int axis = 0; other != nullptr && axis < other->rank; ++axis)
      whole &= other->strides[axis][i] % kChunk<S> == 0;
  }
  return whole;
}

// An item on its way from memory. Count is int, or Whole.
template <class S, class Kernel, class Count>
class InFlight {
  static constexpr int kOperands = Kernel::kInputs + Kernel::kOutputs;

 public:
  template <class At>
  TENSORAD_INLINE void start(const Ports<S, Kernel>& ports, const int64_t* stride, const At& at) {
    unrolled<kOperands>([&]<int kK> { at_.offset[kK] = at.offset[kK]; });
    if constexpr (std::same_as<Count, int>) at_.count = at.count;
    assume_lone_input(ports, stride);
    ports.start(at_, stride, fetched_);
  }

  // Calls body(part, is_live, in, out) for each part, and stores the outputs.
  template <class Body>
  TENSORAD_INLINE void finish(const Ports<S, Kernel>& ports, const int64_t* stride,
                              Body body) const {
    assume_lone_input(ports, stride);
    ports.finish(at_, stride, fetched_, [&](int part, const auto* in, auto* out) {
      body(part, part < at_.count, in, out);
    });
  }

 private:
  TENSORAD_INLINE static void assume_lone_input(const Ports<S, Kernel>& ports,
                                                const int64_t* stride) {
    if (std::same_as<Count, int> || Kernel::kInputs > 1) return;
    __builtin_assume(ports.port[0].data != nullptr);
    __builtin_assume(stride[0] == 1);
  }

  struct {
    int64_t offset[kOperands];
    Count count;
  } at_;
  Fetched<S, Kernel> fetched_;
};

// Items that a thread has in flight.
template <class Kernel, class Count>
inline constexpr int kInFlight =
    Kernel::kInputs + Kernel::kOutputs <= (std::same_as<Count, int> ? 3 : 7) ? 2 : 1;

// Neighbouring threads own neighbouring chunks. `space` is the job's, or a SmallSpace.
template <class Count, class S, class Kernel, class Items>
TENSORAD_INLINE void map_items(const Mapping<S, Kernel>& job, const Items& space) {
  constexpr int kItems = kInFlight<Kernel, Count>;
  const auto first = (decltype(space.items){blockIdx.x} * kBlockThreads * kItems) + threadIdx.x;
  const int64_t* stride = job.space.strides[0];
  InFlight<S, Kernel, Count> items[kItems];
  unrolled<kItems>([&]<int kI> {
    items[kI].start(job.ports, stride,
                    space.at(smaller(first + (kI * kBlockThreads), space.items - 1)));
  });
  unrolled<kItems>([&]<int kI> {
    if (first + (kI * kBlockThreads) >= space.items) return;
    items[kI].finish(job.ports, stride,
                     [&](int, bool, const auto* in, auto* out) { job.kernel(in, out); });
  });
}

template <class S, class Kernel>
__global__ void __launch_bounds__(kBlockThreads)
    map_kernel(const __grid_constant__ Mapping<S, Kernel> job) {
  map_items<int>(job, job.space);
}

template <class S, class Kernel, class Items>
__global__ void __launch_bounds__(kBlockThreads)
    map_whole_kernel(const __grid_constant__ Mapping<S, Kernel> job,
                     const __grid_constant__ Items space) {
  map_items<Whole<S>>(job, space);
}

template <class S, class Kernel>
void run_map(const Context& context, const Mapping<S, Kernel>& job) {
  using Small = SmallSpace<Kernel::kInputs + Kernel::kOutputs>;
  const int64_t rounds = divide_up(job.space.items, kBlockThreads);
  if (Small::holds(job.space) && has_whole_chunks(job.ports, job.space)) {
    launch_blocks(context, map_whole_kernel<S, Kernel, Small>,
                  divide_up(rounds, kInFlight<Kernel, Whole<S>>), kBlockThreads, job,
                  Small(job.space));
  } else {
    launch_blocks(context, map_kernel<S, Kernel>, divide_up(rounds, kInFlight<Kernel, int>),
                  kBlockThreads, job);
  }
}

}  // namespace tensorad::cuda::tensor
