// The matrices of a call, checked and with their pitches filled in, and the windows over them.
#pragma once

#include "tdm/gemm/gemm.hpp"
#include "tdm/tensor.hpp"

namespace tdm::gemm::detail {

/// As it lies in memory: a preshuffled matrix has one row for each row of its tiles. A matrix that
/// all batches share has a batch pitch of 0.
using stored_matrix = tensor<const void, 3>;

struct operands {
  stored_matrix a, b, a_scales, b_scales, c;
};

/// Throws `invalid_argument` for anything that would make the call fail or corrupt memory.
operands checked_operands(const plan& chosen, const arguments& data, workspace scratch);

/// The pitch of the partial sums in the workspace.
constexpr std::int64_t partial_pitch(std::int64_t n) { return (n + 3) / 4 * 4; }

}  // namespace tdm::gemm::detail
