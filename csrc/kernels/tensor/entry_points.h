// The tensor kernels that each target defines, and that the tables call through declare.h.
#pragma once

#include "core/target.h"
#include "kernels/tensor/call.h"

namespace tensorad::TENSORAD_TARGET::tensor {

TensorKernel map_formula, sum_formula, formula_gradients;
TensorKernel reduce_extreme, reduce_moments, reduce_logsumexp, reduce_norm;
TensorKernel run_row_program, find_row_moments, cumulative_sum;
TensorKernel correlate, correlation_gradients, pool_largest, unpool;
TensorKernel take_rows, put_rows, count_in_bins, select_top, partition_rows;
TensorKernel multiply_matrices, multiply_normalised, attend, attention_gradients;
TensorKernel correlate_images, image_correlation_gradients;
TensorKernel multiply_patterned, outer_patterned, multiply_sparse, outer_sparse, solve_triangular;

}  // namespace tensorad::TENSORAD_TARGET::tensor
