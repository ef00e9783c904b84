#pragma once

#include "exec/kernels/arguments.h"

/// The kernels of an MoE layer, for the catalogue.
namespace meshwright::kernels {

Launch route(const Arguments& in);
Launch route_backward(const Arguments& in);
Launch count_tokens(const Arguments& in);
Launch drop_tokens(const Arguments& in);
Launch sort_tokens(const Arguments& in);
Launch sort_tokens_backward(const Arguments& in);
Launch permute(const Arguments& in);
Launch unpermute(const Arguments& in);
Launch grouped_matmul(const Arguments& in);
Launch expert_swiglu(const Arguments& in);
Launch expert_swiglu_backward(const Arguments& in);
Launch weigh_rows(const Arguments& in);
Launch weigh_rows_backward(const Arguments& in);

}  // namespace meshwright::kernels
