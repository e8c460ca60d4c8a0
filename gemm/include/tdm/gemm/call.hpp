// One call of the GEMM, checked. Each part of a kernel is made from it.
#pragma once

#include "tdm/gemm/experts.hpp"
#include "tdm/tensor.hpp"

namespace tdm::gemm {

/// Batches, rows and columns as they lie in memory, with every pitch filled in. A preshuffled
/// matrix has one row for each row of its tiles. One that all batches share has a batch pitch of 0.
/// With `gating::separate`, B and its scales have two batches: those of the even and the odd
/// columns.
using stored_matrix = tensor<const void, 3>;

/// From `checked_call`. It refers to the plan and the arguments, and must not outlive them. A call
/// with several weights has no `b` or `c`: `calls_of_parts` gives a call for each.
struct call {
  const plan& chosen;
  const arguments& data;
  workspace scratch;
  void* stream;
  stored_matrix a{}, b{}, a_scales{}, b_scales{}, c{}, residual{};
  /// Null, except in a call of the experts' GEMM.
  const experts_plan* experts = nullptr;
  const routing* routes = nullptr;
  /// The plan's format and `describe` of it. A kernel that is compiled on demand is not linked with
  /// the library, so it calls the library through this pointer.
  std::string (*plan_in_words)(const plan&) = nullptr;
  /// In the call for one of several weights: the columns of those before it.
  int columns_before = 0;

  /// A kernel reads separate gates and values as one matrix, whose rows come from each in turn. Its
  /// even rows are those of the matrix at the lower address, so that the step to the other is
  /// positive. This says whether those are the values.
  [[nodiscard]] bool has_values_first() const {
    return chosen.problem.gate == gating::separate &&
           reinterpret_cast<std::uintptr_t>(data.b.data) <
               reinterpret_cast<std::uintptr_t>(data.gate.b);
  }

  /// Throws `invalid_argument`: this part of a kernel cannot serve the plan, for the given reason.
  [[noreturn]] void refuse_plan(const char* reason) const {
    throw invalid_argument("the plan is for " + plan_in_words(chosen) + ", and " + reason);
  }

  /// The same call with other arguments, which must name the same matrices.
  [[nodiscard]] call with(const arguments& other) const { return with(chosen, other); }
  /// The same call with another plan for its problem, which must need no more workspace.
  [[nodiscard]] call with(const plan& other) const { return with(other, data); }

 private:
  [[nodiscard]] call with(const plan& new_plan, const arguments& new_data) const {
    return {new_plan, new_data, scratch,       stream,        a, b, a_scales, b_scales, c, residual,
            experts,  routes,   plan_in_words, columns_before};
  }
};

/// The bytes from one address to another.
inline std::int64_t bytes_between(const void* from, const void* to) {
  return reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from);
}

/// Throws `invalid_argument` for anything that would make the call fail or corrupt memory.
TDM_GEMM_API call checked_call(const plan& chosen, const arguments& data, workspace scratch = {},
                               void* stream = nullptr);

/// The same for the experts' GEMM, whose problem must have a token.
TDM_GEMM_API call checked_call(const experts_plan& chosen, const arguments& data,
                               const routing& routes, workspace scratch, void* stream = nullptr);

/// Each piece of a workspace starts a multiple of this many bytes into it.
inline constexpr std::size_t workspace_alignment = 128;

/// A call with several weights, as a call for each. They have the same tile and splits, and each
/// has a piece of the workspace.
class TDM_GEMM_API calls_of_parts {
 public:
  explicit calls_of_parts(const call& whole);
  calls_of_parts(const calls_of_parts&) = delete;
  calls_of_parts& operator=(const calls_of_parts&) = delete;

  [[nodiscard]] std::span<const call> calls() const { return calls_; }

 private:
  std::array<plan, max_parts> plans_;
  std::array<arguments, max_parts> arguments_;
  std::vector<call> calls_;
};

/// The pitch of A's normalised rows, which a norm with a launch of its own leaves in the workspace.
constexpr std::int64_t normalised_pitch(std::int64_t k) { return (k + 7) / 8 * 8; }

/// The product that remains of a call with a norm, once A's normalised rows are in the workspace.
class TDM_GEMM_API call_after_norm {
 public:
  explicit call_after_norm(const call& whole);
  call_after_norm(const call_after_norm&) = delete;
  call_after_norm& operator=(const call_after_norm&) = delete;

  /// The remaining call. Its `a` is where the norm must write its rows.
  [[nodiscard]] const call& rest() const { return rest_; }

 private:
  plan plan_;
  arguments arguments_;
  call rest_;
};

/// Which steps of the GEMM's own epilogue a call has, apart from alpha.
struct epilogue_form {
  bool has_bias = false;
  data_type bias_type = data_type::f32;
  activation function = activation::none;
  bool gated = false;
  bool has_residual = false;
  data_type output_type = data_type::f32;
  bool has_separate_gate = false;

  [[nodiscard]] constexpr bool has_only_alpha() const {
    return !has_bias && function == activation::none && !gated && !has_residual;
  }
  friend constexpr bool operator==(const epilogue_form&, const epilogue_form&) = default;
};

inline epilogue_form epilogue_form_of(const call& what) {
  const arguments& data = what.data;
  const bool has_bias = data.bias.data != nullptr;
  return {has_bias,
          has_bias ? data.bias.type : data_type::f32,
          data.activation,
          what.chosen.problem.gate != gating::none,
          what.residual.data != nullptr,
          what.chosen.problem.output,
          what.chosen.problem.gate == gating::separate};
}

/// Below this pitch, the offsets within a tile of up to 512 rows fit in 32 bits.
inline constexpr std::int64_t max_short_pitch = INT32_MAX / 512;

/// Whether the rows of C and of the residual are made of aligned vectors of 16 bytes, and the bias
/// of aligned vectors of four elements.
inline bool has_aligned_vectors(const call& what) {
  const auto is_multiple = [](const void* address, std::int64_t pitches, int size, int count) {
    return (reinterpret_cast<std::uintptr_t>(address) / size | pitches) % count == 0;
  };
  const int size = size_of(what.chosen.problem.output);
  const auto has_vectors = [&](const stored_matrix& m) {
    return m.data == nullptr ||
           (m.pitch[1] < max_short_pitch &&
            is_multiple(m.data, m.shape[2] | m.pitch[0] | m.pitch[1], size, 16 / size));
  };
  const bias_vector& bias = what.data.bias;
  // The biases of separate gates and values have to be interleaved, an element at a time.
  if (what.data.gate.bias != nullptr) return false;
  if (what.data.without_c) return what.c.shape[2] % 8 == 0 && what.c.pitch[1] < max_short_pitch;
  return has_vectors(what.c) && has_vectors(what.residual) &&
         (bias.data == nullptr || is_multiple(bias.data, bias.batch_pitch, size_of(bias.type), 4));
}

/// Whether a call's A and gain suit a kernel that applies the norm itself: both have one type, and
/// are made of aligned vectors of 16 bytes.
inline bool can_fuse_norm(const call& what) {
  const problem& p = what.chosen.problem;
  const auto addresses = reinterpret_cast<std::uintptr_t>(what.a.data) |
                         reinterpret_cast<std::uintptr_t>(what.data.norm.gain);
  return p.norm && what.data.norm.type == p.inputs.a && addresses % 16 == 0 &&
         (p.k | what.a.pitch[1]) % 8 == 0;
}

/// One tile of an expert's rows: a run of the sorted choices that name that expert.
struct alignas(16) row_tile {
  int expert;
  int first;  ///< In the lists of rows.
  int count;
};

/// What sorting the ids leaves in the workspace of an experts' GEMM, after any partial sums.
struct sorted_choices {
  sorted_choices(const experts_plan& chosen, void* workspace)
      : tiles(reinterpret_cast<row_tile*>(static_cast<char*>(workspace) +
                                          chosen.product.workspace_bytes)),
        tile_count(reinterpret_cast<int*>(tiles + chosen.most_row_tiles())),
        rows_of_x(tile_count + 1),
        rows_of_y(rows_of_x + chosen.problem.choices()) {}

  static std::size_t bytes(const experts_plan& chosen) {
    return chosen.most_row_tiles() * sizeof(row_tile) +
           (1 + 2 * chosen.problem.choices()) * sizeof(int);
  }

  row_tile* tiles;
  int* tile_count;
  int* rows_of_x;
  int* rows_of_y;  ///< The numbers of the choices, `t * top_k + j`.
};

/// The pitch of the partial sums in the workspace. Those of split s of batch b are the matrix
/// number `b * splits + s` there.
constexpr std::int64_t partial_pitch(std::int64_t n) { return (n + 3) / 4 * 4; }

}  // namespace tdm::gemm
