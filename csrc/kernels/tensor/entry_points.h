// The tensor kernels that each target defines, and that the tables call through declare.h.
#pragma once

#include "core/target.h"
#include "kernels/tensor/call.h"

namespace tensorad::TENSORAD_TARGET::tensor {

TensorKernel map_formula, sum_formula, formula_gradients;
TensorKernel reduce_extreme, reduce_moments, reduce_logsumexp, reduce_norm;
TensorKernel run_row_program, cumulative_sum;
TensorKernel correlate, correlation_gradients, pool_largest, unpool;
TensorKernel take_rows, put_rows, count_in_bins, select_top, partition_rows;
TensorKernel multiply_matrices;

}  // namespace tensorad::TENSORAD_TARGET::tensor
