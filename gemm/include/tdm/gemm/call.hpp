// One call of the GEMM, checked. Each part of a kernel is made from it.
#pragma once

#include "tdm/gemm/gemm.hpp"
#include "tdm/tensor.hpp"

namespace tdm::gemm {

/// Batches, rows and columns as they lie in memory, with every pitch filled in. A preshuffled
/// matrix has one row for each row of its tiles. One that all batches share has a batch pitch of 0.
using stored_matrix = tensor<const void, 3>;

/// From `checked_call`. It refers to the plan and the arguments, and must not outlive them.
struct call {
  const plan& chosen;
  const arguments& data;
  workspace scratch;
  void* stream;
  stored_matrix a{}, b{}, a_scales{}, b_scales{}, c{}, residual{};
  reserved_space<16> reserved{};
};

/// Throws `invalid_argument` for anything that would make the call fail or corrupt memory.
TDM_GEMM_API call checked_call(const plan& chosen, const arguments& data, workspace scratch = {},
                               void* stream = nullptr);

/// The pitch of the partial sums in the workspace. Those of split s of batch b are the matrix
/// number `b * splits + s` there.
constexpr std::int64_t partial_pitch(std::int64_t n) { return (n + 3) / 4 * 4; }

}  // namespace tdm::gemm
