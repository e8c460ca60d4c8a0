// Where a kernel's sums go, and the ways in which it can store them.
#pragma once

#include "tdm/gemm/epilogue/epilogue.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

// The last template argument of `kernel` is one of the three types below.

/// Any type, any alignment, and either C or partial sums: the kernel decides at run time.
struct any_stores {};

/// Only C, of type `T`, in a call for which `has_aligned_vectors` holds. Without `Unrolled`, a tile
/// goes through one copy of the epilogue a few quads at a time, which suits a long epilogue.
/// Without `Factors`, it is only for calls that leave no per-tensor factors to the output.
template <class T, bool Unrolled = true, bool Factors = false>
struct vector_stores {};

/// Only partial sums of type `T`, for a reducer that adds them up in another launch.
template <class T>
struct partial_stores {};

/// The product of A's factor and B's, for even and for odd columns. Each is a double, since it may
/// lie outside the range of a float.
struct column_factors {
  bool are_given = false;
  double of[2] = {1, 1};

  template <int Count>
  TDM_DEVICE void apply(quad (&sums)[Count]) const {
    if (!are_given) return;
    TDM_UNROLL
    for (int n = 0; n < 4 * Count; ++n)
      sums[n / 4].at[n % 4] = static_cast<float>(sums[n / 4].at[n % 4] * of[n % 2]);
  }
};

/// C, or the partial sums in the workspace.
struct output_matrix {
  /// C itself.
  static output_matrix of(const call& what) {
    const problem& p = what.chosen.problem;
    return {what.data.c.data,
            what.c.pitch[1],
            what.c.pitch[0],
            static_cast<int>(p.m),
            static_cast<int>(p.n),
            0,
            p.output,
            what.data.a_factor,
            what.data.b_factor,
            what.data.b_gate_factor != nullptr ? what.data.b_gate_factor : what.data.b_factor,
            what.data.b_factor_batch_pitch,
            what.columns_before};
  }

  /// The workspace, with a matrix for each split.
  static output_matrix partials_of(const call& what) {
    const problem& p = what.chosen.problem;
    const std::int64_t pitch = partial_pitch(p.n);
    return {what.scratch.data,
            pitch,
            pitch * p.m,
            static_cast<int>(p.m),
            static_cast<int>(pitch),
            what.chosen.splits,
            what.chosen.partials};
  }

  void* data;
  std::int64_t pitch;
  std::int64_t batch_pitch;
  int rows;
  int columns;  ///< Of sums. With a gate, C has half as many.
  int splits;   ///< 0 for C. Otherwise the sums are partial, and skip the epilogue.
  data_type type;
  /// NVFP4's per-tensor factors, which multiply a finished sum before the epilogue sees it.
  const float* a_factor = nullptr;
  const float* b_factor = nullptr;
  const float* even_b_factor = nullptr;  ///< For even columns, which with a gate are the gates.
  std::int64_t b_factor_batch_pitch = 0;
  int columns_before = 0;  ///< As in `output_tile`.

  [[nodiscard]] TDM_HOST_DEVICE bool has_factors() const {
    return a_factor != nullptr || even_b_factor != nullptr;
  }

  [[nodiscard]] TDM_DEVICE column_factors load_factors(int batch) const {
    if (!has_factors()) return {};
    const auto both = [&](const float* of_b) TDM_INLINE {
      return (a_factor != nullptr ? double{*a_factor} : 1) *
             (of_b != nullptr ? of_b[batch * b_factor_batch_pitch] : 1);
    };
    return {true, {both(even_b_factor), both(b_factor)}};
  }

  /// Whether every row is made of aligned vectors of so many elements.
  [[nodiscard]] bool has_vectors_of(int count) const {
    return (columns | pitch | batch_pitch) % count == 0 && pitch < max_short_pitch &&
           reinterpret_cast<std::uintptr_t>(data) % (std::size_t{1} * count * size_of(type)) == 0;
  }
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
