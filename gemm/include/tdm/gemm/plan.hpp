// Chooses a kernel for C[M,N] = A[M,K] * B[N,K]^T + bias. Plain C++: planning needs no device.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tdm/error.hpp"
#include "tdm/gemm/formats.hpp"
#include "tdm/integer.hpp"

namespace tdm::gemm {

/// The limit on each of M, N, K and the batch.
inline constexpr std::int64_t max_extent = std::int64_t{1} << 26;
/// The limit on the elements of each of A, B and C, over all batches.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 38;
inline constexpr int max_splits = 4096;
/// The most weights that one launch multiplies A by.
inline constexpr int max_parts = 4;

/// The sizes and number formats of a product.
struct problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  input_format inputs = formats::bf16;
  data_type output = data_type::bf16;
  input_layout layout = input_layout::row_major;
  gating gate = gating::none;
  /// Whether A's rows go through an RMSNorm first; see `arguments::norm`.
  bool norm = false;
  /// For two to four weights that share A, such as query, key and value: the rows of each, which
  /// add up to N, and then zeros. See `arguments::parts`. For one weight, all zeros.
  std::array<std::int64_t, max_parts> parts{};

  /// How many weights `parts` lists, or 0.
  [[nodiscard]] constexpr int part_count() const {
    int count = 0;
    while (count < max_parts && parts[count] != 0) ++count;
    return count;
  }
  /// Whether it is A times one weight, with no norm ahead of it.
  [[nodiscard]] constexpr bool is_lone_product() const { return !norm && part_count() == 0; }
  /// The tiles of `width` columns in one row of tiles. None spans two parts.
  [[nodiscard]] constexpr std::int64_t tiles_across(std::int64_t width) const {
    if (parts[0] == 0) return integer::ceil_div(n, width);
    std::int64_t tiles = 0;
    for (const std::int64_t rows : parts) tiles += integer::ceil_div(rows, width);
    return tiles;
  }
  /// The columns of C: N, or half of it with a gate.
  [[nodiscard]] constexpr std::int64_t output_columns() const {
    return gate == gating::none ? n : n / 2;
  }
  friend bool operator==(const problem&, const problem&) = default;
};

enum class reduction : std::uint8_t {
  workspace,  ///< Partial sums go through the workspace to a second kernel.
  fused,      ///< The splits of a tile are one cluster, and add up in the same launch.
};

/// Limits on the planner's choice. The planner decides whatever is left at its default.
struct options {
  std::optional<reduction> reduce{};
  /// An upper bound: the plan takes the nearest count that its pipeline has. 0 lets it choose.
  int split_k = 0;
  std::optional<bool> multicast{};
  /// A row's bits then do not depend on M or the batch.
  bool batch_invariant = false;
  /// False for early silicon: no clusters, so no multicast and no fused reduce.
  bool clusters = true;
  data_type partials = data_type::f32;  ///< bf16 halves the workspace, and rounds each split.
  std::string kernel{};                 ///< Only this one, by `plan::kernel_name`.
  tdm::overlap overlap = tdm::overlap::launch;
};

struct plan;

/// What the planner needs to know of a device.
struct device_model {
  target chip = target::gfx1250;
  int compute_units = 256;
  /// False on revision A0 of gfx1250 and under older runtimes. Plans then use no clusters.
  bool clusters = true;
  /// Only in a row of a tuning table: its time is the simulator's estimate, and was not measured.
  bool modelled = false;
  /// Set by `current_device`, so that planning loads the plan's kernel. If it is null, planning
  /// needs no device and loads nothing, and `run` loads a kernel when it first meets each form of
  /// call.
  void (*loader)(const plan& chosen, bool for_experts) = nullptr;

  friend bool operator==(const device_model& a, const device_model& b) {
    return a.chip == b.chip && a.compute_units == b.compute_units && a.clusters == b.clusters &&
           a.modelled == b.modelled;
  }
};

/// A workgroup's tile, and how its waves and its ring are laid out.
struct tiling {
  int m, n, k;
  int waves_m, waves_n;
  int producers;  ///< Waves that only load.
  int stages;

  [[nodiscard]] TDM_HOST_DEVICE constexpr int waves() const {
    return waves_m * waves_n + producers;
  }
  friend constexpr bool operator==(const tiling&, const tiling&) = default;
};

/// Made by `make_plan`, to be read and not changed.
struct plan {
  gemm::problem problem;
  device_model device;
  tiling tile{};
  /// How much of the tile a workgroup uses. On Hopper it may be less than all, to even out the
  /// work.
  int rows = 0;
  int columns = 0;
  int splits = 1;
  bool fused = false;
  /// Tiles along M and N that one cluster computes, sharing their loads by multicast.
  int peers_m = 1;
  int peers_n = 1;
  int k_unit = 0;  ///< Splits start at multiples of this.
  data_type partials = data_type::f32;
  std::size_t workspace_bytes = 0;
  /// The planner's ranking, in microseconds. On gfx1250 it is an estimate from `timing_model`, and
  /// no timing.
  double cost = 0;
  gemm::options asked;
  /// The overlap that was asked for, or `none` where the device has no overlap or it would cost
  /// time.
  tdm::overlap overlap = tdm::overlap::none;
  /// With overlap: how many steps of weights a workgroup asks L2 for while it waits.
  int prefetched_steps = 0;

  /// 2 if a second kernel adds up the splits, or joins the halves of a gate. A norm that has a
  /// launch of its own is not counted.
  [[nodiscard]] constexpr int launches() const {
    return (splits > 1 && !fused) || problem.gate == gating::halves ? 2 : 1;
  }
  [[nodiscard]] constexpr int cluster_size() const {
    return (fused ? splits : 1) * peers_m * peers_n;
  }
  /// One for each split of each tile. A persistent kernel works through them with fewer.
  [[nodiscard]] constexpr std::int64_t workgroups() const {
    return problem.batch * splits * peers_m *
           integer::ceil_div(problem.m, std::int64_t{rows} * peers_m) * peers_n *
           problem.tiles_across(std::int64_t{columns} * peers_n);
  }
  /// Such as "16x32x256_fused" or "128x128x128_multicast2x2".
  [[nodiscard]] TDM_GEMM_API std::string kernel_name() const;
};

/// Whether B can be `input_layout::repacked`, which is then the fastest layout.
TDM_GEMM_API bool can_repack(target chip, const input_format& format, std::int64_t k);

/// Throws `invalid_argument` if the problem or the options cannot be met. Its splits, and so the
/// bits of the result, do not depend on `options::overlap`.
TDM_GEMM_API plan make_plan(const problem& what, const device_model& device,
                            const options& how = {});

/// Every plan that meets the options: that of `make_plan`, and then the others, the cheapest first.
TDM_GEMM_API std::vector<plan> candidate_plans(const problem& what, const device_model& device,
                                               const options& how = {});

/// The same splits, and so the same bits, in a tile of your choice and without multicast: the plan
/// for a `kernel` that is not in the catalogue. Throws `invalid_argument` if the splits do not
/// start at multiples of the tile's depth; those of a batch-invariant plan start at multiples of
/// 256.
TDM_GEMM_API plan with_tile(const plan& chosen, const tiling& tile);

/// Whether the kernel that multiplies also applies the plan's norm. If not, or if a call's A or
/// gain does not suit that kernel, the norm takes a launch of its own. The bits are the same either
/// way.
TDM_GEMM_API bool fuses_norm(const plan& chosen);

/// The same plan for an A that is already normalised.
TDM_GEMM_API plan without_norm(const plan& chosen);

/// The same plan for one of `problem::parts` alone.
TDM_GEMM_API plan plan_of_part(const plan& chosen, int part);

/// One line.
TDM_GEMM_API std::string describe(const plan& chosen);
/// In words: why this plan was chosen, and which plans were the runners-up.
TDM_GEMM_API std::string explain(const plan& chosen);

/// "bf16", "mxfp4" and so on; "bf16+nvfp4" or "f16+fp8_64x64" where only the weights are quantised;
/// and for another format "fp6.e8m0-fp4.e4m3-32".
TDM_GEMM_API std::string name_of(const input_format& format);
/// The format that has such a name. Throws `invalid_argument`.
TDM_GEMM_API input_format format_named(std::string_view name);
/// "bf16", "f16" or "f32". Throws `invalid_argument`.
TDM_GEMM_API data_type type_named(std::string_view name);
/// "none", "relu", "relu2", "gelu", "gelu_tanh", "silu" or "gpt_oss". Throws `invalid_argument`.
TDM_GEMM_API activation activation_named(std::string_view name);

}  // namespace tdm::gemm
