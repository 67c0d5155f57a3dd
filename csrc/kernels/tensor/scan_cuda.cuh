// The GPU's scans.
#pragma once

#include "kernels/tensor/scan_columns.cuh"
#include "kernels/tensor/scan_rows.cuh"

namespace tensorad::cuda::tensor {

template <class S>
void run_scan(const Context& context, const Scan& scan) {
  const bool has_rows = scan.lines.inner == 1;
  const int64_t run = has_rows ? scan.lines.width : scan.lines.inner;
  if (run % kChunk<S> == 0 && is_aligned(scan.input)) {
    (has_rows ? scan_rows<S, Whole<S>> : scan_columns<S, Whole<S>>)(context, scan);
  } else {
    (has_rows ? scan_rows<S, int> : scan_columns<S, int>)(context, scan);
  }
}

}  // namespace tensorad::cuda::tensor
