// Names one of the bundled kernels, as a value. The library compiles it from that, and
// kernel_of.hpp turns it into a type.
#pragma once

#include <bit>

#include "tdm/gemm/call.hpp"
#include "tdm/gemm/detail/catalogue.hpp"

namespace tdm::gemm::detail {

enum class reducer_kind : std::uint8_t { workspace, cluster, experts };

enum class store_kind : std::uint8_t {
  any,       ///< A general kernel, which serves every call of its plan.
  plain,     ///< Aligned vectors of C, with no epilogue.
  epilogue,  ///< Aligned vectors of C, after one form of the epilogue.
  partials,  ///< Partial sums, for a second launch.
};

/// The arguments of `normalising_inputs`; or zeros, for a kernel without a norm.
struct norm_shape {
  int rows = 0;
  int depth = 0;

  friend constexpr bool operator==(const norm_shape&, const norm_shape&) = default;
};

/// Every workgroup reads the whole of A to normalise it, and keeps its split in LDS. Beyond this
/// size, that costs more than a launch for the norm.
inline constexpr std::int64_t most_normalised_elements = 16384;

/// On gfx1250 a single computing wave normalises A, and no overlap with the previous kernel hides
/// that. By the estimate, fusing pays there only for a smaller A, and only if each compute unit
/// gets at most one workgroup.
constexpr bool fused_norm_pays(const plan& chosen) {
  const std::int64_t elements = chosen.problem.m * chosen.problem.k;
  if (chosen.device.chip == target::hopper) return elements <= most_normalised_elements;
  return elements <= 4096 && chosen.workgroups() <= chosen.device.compute_units;
}

/// Zeros unless the plan's kernel applies the norm. Rows come in powers of two, so that few token
/// counts need a kernel of their own.
constexpr norm_shape norm_shape_of(const plan& chosen) {
  const problem& p = chosen.problem;
  if (!p.norm || p.batch != 1 || p.m > 16 || chosen.tile.m != 16 || p.k % 8 != 0 ||
      !fused_norm_pays(chosen) || (chosen.splits > 1 && !chosen.fused) ||
      chosen.peers_m * chosen.peers_n > 1)
    return {};
  const std::int64_t units =
      integer::ceil_div(integer::ceil_div(p.k, chosen.k_unit), chosen.splits);
  const norm_shape shape{static_cast<int>(std::bit_ceil(static_cast<unsigned>(p.m))),
                         static_cast<int>(integer::ceil_div(units * chosen.k_unit, 1024) * 1024)};
  // In LDS, the gain takes as much room as one more row.
  const bool fits = shape.rows * shape.depth <= most_normalised_elements && shape.depth <= 8192;
  return fits ? shape : norm_shape{};
}

struct kernel_spec {
  input_format format;  ///< A `kernel_format`.
  input_layout layout = input_layout::row_major;
  tiling tile{};
  /// Whether it also takes operands that TMA cannot address. gfx1250 has no such limit.
  bool any_alignment = false;
  reducer_kind reducer = reducer_kind::workspace;
  /// The workgroups that multicast, or that meet in the fused reduce; 0 if the launch gives it.
  int cluster_size = 1;
  store_kind stores = store_kind::any;
  data_type stored_type = data_type::bf16;  ///< Unless `stores` is `any`.
  epilogue_form epilogue{};                 ///< If `stores` is `epilogue`.
  /// If only C is stored: whether per-tensor factors multiply the sums there.
  bool has_factors = false;
  bool paired = false;  ///< For `gating::separate`.
  int parts = 1;        ///< The weights that one launch takes.
  norm_shape norm{};

  /// The same kernel for calls of every form.
  [[nodiscard]] constexpr kernel_spec general() const {
    return {.format = format,
            .layout = layout,
            .tile = tile,
            .any_alignment = any_alignment,
            .reducer = reducer,
            .cluster_size = cluster_size,
            .paired = paired,
            .parts = parts,
            .norm = norm};
  }
  /// Whether the kernel joins work that could also be separate launches: a norm and a product, or
  /// several products.
  [[nodiscard]] constexpr bool is_joint() const { return parts != 1 || norm.rows != 0; }
  friend constexpr bool operator==(const kernel_spec&, const kernel_spec&) = default;
};

/// It takes a call for each of the kernel's weights, and the bytes of a user's epilogue.
using launcher = void (*)(const call* parts, const void* functor);

/// What the library gets from a kernel that it compiled.
struct compiled_kernel {
  launcher launch;
  std::size_t (*scratch_bytes)();
};

/// The kernel that serves every call of a plan, provided that TMA can address its operands or that
/// the tile is one with a path around TMA.
constexpr kernel_spec general_spec(const plan& chosen, bool for_experts) {
  const target chip = chosen.device.chip;
  const input_format format = kernel_format(chosen.problem.inputs);
  const int cluster = chosen.cluster_size();
  return {.format = format,
          .layout = chosen.problem.layout,
          .tile = chosen.tile,
          .any_alignment = takes_any_alignment(chip, format, chosen.tile, for_experts),
          .reducer = for_experts    ? reducer_kind::experts
                     : chosen.fused ? reducer_kind::cluster
                                    : reducer_kind::workspace,
          .cluster_size = chip == target::hopper && cluster != 1 ? 0 : cluster,
          .paired = chosen.problem.gate == gating::separate,
          .parts = integer::max(chosen.problem.part_count(), 1),
          .norm = norm_shape_of(chosen)};
}

/// Whether the kernel can load the call's A and B.
inline bool can_load_operands(const kernel_spec& spec, const call& what) {
  const input_format& f = spec.format;
  if (what.chosen.device.chip != target::hopper || spec.any_alignment || f.microscaled())
    return true;
  const auto suits_tma = [](const stored_matrix& m, element_format element) {
    const int size = bits_of(element) == 16 ? 2 : 1;
    const auto suits = [&](int k) {
      return m.shape[k] == 1 ||
             (m.pitch[k] * size % 16 == 0 && m.pitch[k] * size < std::int64_t{1} << 40);
    };
    return reinterpret_cast<std::uintptr_t>(m.data) % 16 == 0 && suits(0) && suits(1);
  };
  return suits_tma(what.a, f.a) && suits_tma(what.b, f.b);
}

}  // namespace tdm::gemm::detail
