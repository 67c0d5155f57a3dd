// The CPU's side of map.h. A task takes a span of the items.
#pragma once

namespace tensorad::TENSORAD_TARGET::tensor {

// It takes a copy, which the compiler knows that no store can change.
template <class S, class Kernel>
TENSORAD_OUTLINE void map_items(const Mapping<S, Kernel> job, int64_t begin, int64_t end) {
  job.space.walk(begin, end, [&](const auto& at) {
    Fetched<S, Kernel> fetched;
    job.ports.start(at, job.space.strides[0], fetched);
    job.ports.finish(at, job.space.strides[0], fetched,
                     [&](int /*part*/, const auto* in, auto* out) { job.kernel(in, out); });
  });
}

template <class S, class Kernel>
void run_map(const Context& context, const Mapping<S, Kernel>& job) {
  constexpr int64_t kSpan = kTaskElements / kChunk<S>;
  context.run_tasks(divide_up(job.space.items, kSpan), [&](int64_t task) {
    map_items(job, task * kSpan, smaller(job.space.items, (task + 1) * kSpan));
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
