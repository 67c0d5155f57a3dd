// Sorts indices by their rows.
#include "kernels/tensor/grouping.h"
#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#endif

#include <algorithm>
#include <bit>

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

struct Keys : Lookup {
  int64_t* keys;
  int64_t* places;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t i, int /*count*/) const {
    keys[i] = is_inside(i) && indices[i] != padding ? row_of(i) : rows();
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

// Stably, by key.
Keys sorted(const Context& context, const Keys& given) {
  const int64_t count = given.groups * given.count;
  Keys result = given;
  result.keys = context.allocate<int64_t>(count);
#ifdef __CUDACC__
  result.places = context.allocate<int64_t>(count);
  const int bits = std::bit_width(static_cast<uint64_t>(given.rows()));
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

Grouping group_by_row(const Context& context, const Lookup& lookup) {
  const int64_t count = lookup.groups * lookup.count;
  Keys keys{lookup, context.allocate<int64_t>(count), context.allocate<int64_t>(count)};
  for_each<1>(context, {1, count, 1}, keys);
  if (count > 0) keys = sorted(context, keys);
  const Starts starts{keys.keys, count,
                      static_cast<int>(std::bit_width(static_cast<uint64_t>(count))),
                      context.allocate<int64_t>(lookup.rows() + 1)};
  for_each<1>(context, {1, lookup.rows() + 1, 8}, starts);
  return {keys.keys, keys.places, starts.starts};
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
