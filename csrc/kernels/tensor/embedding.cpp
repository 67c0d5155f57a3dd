// Rows of a table by index, and the transpose, which sums rows into a table. That sorts the
// indices, and each row of the table then adds its own in the order that they came.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#endif

#include <algorithm>
#include <bit>

#include "kernels/tensor/map.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

// Tables are [groups, size, width], and indices [groups, count].
struct Lookup {
  const int64_t* indices;
  int64_t groups, size, width, count, padding;

  explicit Lookup(const TensorCall& call)
      : indices(static_cast<const int64_t*>(call.inputs[1].port.data)),
        groups(call.size('g')),
        size(call.size('l')),
        width(call.size('c')),
        count(call.size('m')),
        padding(call.attributes.padding) {}

  [[nodiscard]] TENSORAD_INLINE bool is_inside(int64_t i) const {
    return indices[i] >= 0 && indices[i] < size;
  }
  [[nodiscard]] TENSORAD_INLINE int64_t row_of(int64_t i) const {
    return (groups > 1 ? i / count * size : 0) + indices[i];
  }
};

template <class S>
struct Take : Lookup {
  Port table, rows;
  bool clears_padding;

  TENSORAD_INLINE void operator()(int64_t i, int64_t first, int elements) const {
    Port source = table;
    if (!is_inside(i)) source = {nullptr, kNaN<double>};
    if (clears_padding && indices[i] == padding) source = {};
    const auto raw =
        fetch<S, S>(source, is_inside(i) ? (row_of(i) * width) + first : 0, 1, elements);
    Lanes<Real<S>> parts[kParts<S>];
    unrolled<kParts<S>>([&]<int kI> { parts[kI] = widen<S, S>(source, raw, kI); });
    store<S, S>(rows, (i * width) + first, 1, elements, parts);
  }
};

// An index that adds nothing gets the key after the last row.
struct Keys : Lookup {
  int64_t* keys;
  int64_t* places;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t i, int /*count*/) const {
    keys[i] = is_inside(i) && indices[i] != padding ? row_of(i) : groups * size;
    places[i] = i;
  }
};

// Where each row's keys start among the sorted ones.
struct Starts {
  const int64_t* keys;
  int64_t count;
  int bits;  // of the count
  int64_t* starts;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t key, int /*count*/) const {
    int64_t below = 0;
    for (int64_t step = int64_t{1} << bits; step > 0; step /= 2) {
      if (below + step <= count && keys[below + step - 1] < key) below += step;
    }
    starts[key] = below;
  }
};

// So that a common index does not leave all its work to one thread, a first launch sums each
// aligned run of sorted places that has one key. Those sums are in `runs`, [runs, width].
inline constexpr int kRun = 128;

template <class S, bool kSumsRuns>
struct Put {
  using T = Real<S>;

  const int64_t* keys;
  const int64_t* places;
  const int64_t* starts;
  int64_t width;
  Port rows, runs, table;

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int elements) const {
    Sum<T> sums[kParts<S>];
    const auto add = [&]<class E>(const Port& port, int64_t place, E /*type*/) {
      const auto raw = fetch<S, E>(port, (place * width) + first, 1, elements);
      unrolled<kParts<S>>([&]<int kI> { sums[kI].add(widen<S, E>(port, raw, kI)); });
    };
    const int64_t begin = kSumsRuns ? row * kRun : starts[row];
    const int64_t end = kSumsRuns ? begin + kRun : starts[row + 1];
    if (kSumsRuns && keys[begin] != keys[end - 1]) return;
    const int64_t first_run = divide_up(begin, kRun);
    const int64_t whole = kSumsRuns ? 0 : larger<int64_t>((end / kRun) - first_run, 0);
    TENSORAD_UNROLL_BY(4)
    for (int64_t i = begin; i < end - (whole * kRun); ++i)
      add(rows, places[i < first_run * kRun ? i : i + (whole * kRun)], S());
    TENSORAD_UNROLL_BY(4)
    for (int64_t run = first_run; run < first_run + whole; ++run) add(runs, run, T());
    Lanes<T> parts[kParts<S>];
    unrolled<kParts<S>>([&]<int kI> { parts[kI] = sums[kI].total(); });
    store<S, std::conditional_t<kSumsRuns, T, S>>(kSumsRuns ? runs : table, (row * width) + first,
                                                  1, elements, parts);
  }
};

// Stably, by key.
Keys sorted(const Context& context, const Keys& given) {
  const int64_t count = given.groups * given.count;
  Keys result = given;
  result.keys = context.allocate<int64_t>(count);
#ifdef __CUDACC__
  result.places = context.allocate<int64_t>(count);
  const int bits = std::bit_width(static_cast<uint64_t>(given.groups * given.size));
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    driver::check(cub::DeviceRadixSort::SortPairs(
        workspace, bytes, reinterpret_cast<const uint64_t*>(given.keys),
        reinterpret_cast<uint64_t*>(result.keys), given.places, result.places, count, 0, bits,
        static_cast<cudaStream_t>(context.stream)));
  };
  sort(nullptr);
  sort(context.allocate<char>(static_cast<int64_t>(bytes)));
#else
  std::sort(result.places, result.places + count, [&](int64_t a, int64_t b) {
    return std::pair(given.keys[a], a) < std::pair(given.keys[b], b);
  });
  for (int64_t i = 0; i < count; ++i) result.keys[i] = given.keys[result.places[i]];
#endif
  return result;
}

}  // namespace

void take_rows(const TensorCall& call) {
  const Lookup lookup(call);
  with_storage(call.dtype, [&]<class S> {
    for_each<kChunk<S>>(
        call.context, {lookup.groups * lookup.count, lookup.width, 1},
        Take<S>{lookup, call.inputs[0].port, call.outputs[0].port, call.attributes.mode != 0});
  });
}

void put_rows(const TensorCall& call) {
  const Context& context = call.context;
  const Lookup lookup(call);
  const int64_t count = lookup.groups * lookup.count;
  const int64_t rows = lookup.groups * lookup.size;
  if (rows * lookup.width == 0) return;
  Keys keys{lookup, context.allocate<int64_t>(count), context.allocate<int64_t>(count)};
  for_each<1>(context, {1, count, 1}, keys);
  if (count > 0) keys = sorted(context, keys);
  const Starts starts{keys.keys, count,
                      static_cast<int>(std::bit_width(static_cast<uint64_t>(count))),
                      context.allocate<int64_t>(rows + 1)};
  for_each<1>(context, {1, rows + 1, 8}, starts);
  with_storage(call.dtype, [&]<class S> {
    const Port runs{context.allocate<Real<S>>(count / kRun * lookup.width)};
    const auto launch = [&]<bool kSumsRuns>(Work work) {
      for_each<kChunk<S>>(context, work,
                          Put<S, kSumsRuns>{keys.keys, keys.places, starts.starts, lookup.width,
                                            call.inputs[0].port, runs, call.outputs[0].port});
    };
    launch.template operator()<true>({count / kRun, lookup.width, kRun});
    launch.template operator()<false>({rows, lookup.width, 1 + (count / rows)});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
