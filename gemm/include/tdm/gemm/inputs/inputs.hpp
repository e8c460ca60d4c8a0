// What the inputs of a kernel are, and the window over one batched matrix that they are built from.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/gemm/schedule/work_item.hpp"
#include "tdm/math.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// A `tiling` as a type.
template <int M, int N, int K, int WavesM, int WavesN, int Producers, int Stages>
struct tile_shape {
  static constexpr int m = M, n = N, k = K;
  static constexpr int waves_m = WavesM, waves_n = WavesN, producers = Producers, stages = Stages;
  static constexpr int waves = WavesM * WavesN + Producers;

  static constexpr tiling value() { return {M, N, K, WavesM, WavesN, Producers, Stages}; }
};

/// The base of inputs whose computing waves read scales from global memory themselves. Such inputs
/// have two more members on the device:
///
/// - `prefetch_item(item)`, which may come before the wait for the previous kernel;
/// - `begin(accumulator&, item)`, before an item's first step. It may come before that wait too,
///   so it calls `wait_for_previous_kernel` itself ahead of any read that needs it.
///
/// Their `multiply` leaves no product running, so each slot is released as soon as it returns.
struct scale_reading_base {};

/// Inputs with `scale_reading_base` also derive from this if their `multiply` leaves a product
/// running. Each slot is then released one step later.
struct late_release_base {};

/// The base of inputs whose sums need more registers than an even share of the compute unit's. On
/// Hopper the producer waves then give theirs to the computing waves, as in `pipeline::by_role`, so
/// a tile of more than eight waves needs a multiple of four in each role.
struct register_taking_base {};

template <class Inputs>
concept scale_reading_inputs = std::derived_from<Inputs, scale_reading_base>;

/// The base of inputs that read B for `gating::separate`. A kernel with others refuses such a plan.
struct paired_base {};

/// `Base` if `Wanted`, and else an empty class.
template <bool Wanted, class Base>
using base_if = std::conditional_t<Wanted, Base, std::type_identity<Base>>;

template <class Inputs>
TDM_HOST_DEVICE constexpr bool has_device_members_of_inputs() {
  using sums_type = typename Inputs::accumulator;
  constexpr bool begins = requires(const Inputs& inputs, sums_type& sums, const work_item& item) {
    inputs.begin(sums, item);
  };
  constexpr bool prefetches =
      requires(const Inputs& inputs, const work_item& item) { inputs.prefetch_item(item); };
  // Inputs that have `begin` or `prefetch_item` without the base are refused, since the kernel
  // would never call them.
  return begins == scale_reading_inputs<Inputs> &&
         prefetches == scale_reading_inputs<Inputs>&&
               requires(const Inputs& inputs, sums_type& sums)
  {
    inputs.prefetch_arguments();
    sums.finish();
    sums.raw_quad(0);
  };
}

/// Decides what a step loads, and how it is multiplied. It is made on the host, and has
///
/// - `tile`: a `tile_shape`;
/// - `operands`: those of the ring, and `weights`, the numbers of those that may be fetched early;
/// - `reads`: the `tile_reads` of its main loop, and `multicasts`, whether its windows have peers;
/// - `narrow`: the 16-bit type that C usually has;
/// - `has_factors`: whether the output is to multiply the sums by NVFP4's per-tensor factors;
/// - `accumulator`: a `tile_sums`, with a `finish()` that completes the last step;
/// - on the device, `prefetch_arguments()`; `multiply(accumulator&, tiles...)`; and
///   `with_sources(item, use)`, which returns `use(a cursor or a source for each operand)`.
template <class Inputs>
concept inputs_type = std::constructible_from<Inputs, const call&> && requires {
  { Inputs::tile::value() } -> std::same_as<tiling>;
  typename Inputs::operands;
  typename Inputs::weights;
  typename Inputs::narrow;
  typename Inputs::accumulator;
  { Inputs::reads } -> std::convertible_to<pipeline::tile_reads>;
  { Inputs::multicasts } -> std::convertible_to<bool>;
  { Inputs::has_factors } -> std::convertible_to<bool>;
} && has_device_members_of_inputs<Inputs>();

/// Windows of `Rows` by `Columns` over a `stored_matrix`.
///
/// Where a kernel can bind a window, the batch goes into the address, which halves the descriptor.
/// On Hopper the batch is the middle dimension, so that the rows are dimension 0, which alone can
/// be cut short. Only the plan's share of a tile's rows is loaded, because TMA takes three times as
/// long over a row that is out of bounds. The tile's other rows give sums that are not stored.
template <class T, int Rows, int Columns, bool Multicasts, class... Tags>
class matrix_source {
  template <class... More>
  using window_with =
      std::conditional_t<arch::binds_in_kernels, window<T, tile<Rows, Columns>, More...>,
                         window<T, tile<Rows, 1, Columns>, dynamic_rows, More...>>;

 public:
  using view =
      std::conditional_t<Multicasts, window_with<multicast<>, Tags...>, window_with<Tags...>>;

  /// `rows` is how many each step needs. `read_once` is as in `bind_options`.
  explicit matrix_source(const stored_matrix& from, int rows = Rows, bool read_once = false)
      : bound_(view::bind_with(as_tensor(from), {arch::binds_in_kernels ? 0 : rows, read_once})),
        batch_pitch_(from.pitch[0]) {}

  /// Whether the matrix can do without `any_alignment`.
  static bool is_aligned(const stored_matrix& from) { return view::is_aligned(as_tensor(from)); }

  /// A cursor that starts at a row and a column, and moves down the rows or else along them.
  /// `peers` is one of the item's masks.
  template <bool Down = false>
  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, extent rows, int column,
                                           [[maybe_unused]] unsigned peers) const {
    view from = [&]() TDM_INLINE {
      if constexpr (arch::binds_in_kernels) {
        typename view::argument of_batch = bound_;
        of_batch.data += item.batch * batch_pitch_;
        return view{of_batch, {rows.first, column}};
      } else {
        view cut{bound_, {rows.first, item.batch, column}};
        cut.set_rows(rows.count);
        return cut;
      }
    }();
    from.assume_origin_not_negative();
    if constexpr (Multicasts) from.set_peers(peers, item.rank);
    return from.template along<Down ? 0 : view::rank - 1>();
  }

  TDM_DEVICE void prefetch_argument() const { view::prefetch_argument(bound_); }

 private:
  static tensor<const T, view::rank> as_tensor(const stored_matrix& from) {
    const auto* const data = static_cast<const T*>(from.data);
    if constexpr (arch::binds_in_kernels) {
      return {data, {from.shape[1], from.shape[2]}, {from.pitch[1]}};
    } else {
      return {data, {from.shape[1], from.shape[0], from.shape[2]}, {from.pitch[1], from.pitch[0]}};
    }
  }

  typename view::argument bound_;
  std::int64_t batch_pitch_;
};

/// The source of B for `gating::separate`. The two matrices are the middle dimension of one tensor,
/// so a single transfer puts each gate's row beside its value's, as `gating::interleaved` has them.
template <class T, int Rows, int Columns, bool Multicasts, class... Tags>
class paired_source {
  template <class... More>
  using window_with =
      std::conditional_t<arch::binds_in_kernels, window<T, tile<Rows / 2, 2, Columns>, More...>,
                         window<T, tile<Rows / 2, 2, Columns>, dynamic_rows, More...>>;

 public:
  using view =
      std::conditional_t<Multicasts, window_with<multicast<>, Tags...>, window_with<Tags...>>;

  explicit paired_source(const stored_matrix& from, int rows = Rows, bool read_once = false)
      : bound_(
            view::bind_with(as_tensor(from), {arch::binds_in_kernels ? 0 : rows / 2, read_once})) {}

  static bool is_aligned(const stored_matrix& from) { return view::is_aligned(as_tensor(from)); }

  template <bool Down = false>
  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, extent rows, int column,
                                           [[maybe_unused]] unsigned peers) const {
    static_assert(!Down, "tdm::gemm: separate gates and values cannot be [K,N]");
    view from{bound_, {rows.first >> 1, 0, column}};
    if constexpr (!arch::binds_in_kernels) from.set_rows(rows.count >> 1);
    from.assume_origin_not_negative();
    if constexpr (Multicasts) from.set_peers(peers, item.rank);
    return from.template along<2>();
  }

  TDM_DEVICE void prefetch_argument() const { view::prefetch_argument(bound_); }

 private:
  static tensor<const T, 3> as_tensor(const stored_matrix& from) {
    return {static_cast<const T*>(from.data),
            {from.shape[1], 2, from.shape[2]},
            {from.pitch[1], from.pitch[0]}};
  }

  typename view::argument bound_;
};

/// The source of B.
template <bool Paired, class T, int Rows, int Columns, bool Multicasts, class... Tags>
using weight_source =
    std::conditional_t<Paired, paired_source<T, Rows, Columns, Multicasts, Tags...>,
                       matrix_source<T, Rows, Columns, Multicasts, Tags...>>;

/// A `matrix_source` whose rows are those in the item's `rows_of_a`. All batches share the matrix.
template <class T, int Rows, int Columns, class... Tags>
class gathered_source {
 public:
  using view = window<T, tile<Rows, Columns>, gather<32>, Tags...>;

  explicit gathered_source(const stored_matrix& from, int /*rows*/ = Rows)
      : bound_(view::bind(as_tensor(from))) {}

  static bool is_aligned(const stored_matrix& from) { return view::is_aligned(as_tensor(from)); }

  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, extent rows, int column,
                                           unsigned /*peers*/) const {
    view from{bound_, index_list<int>{item.rows_of_a, rows.count}, {0, column}};
    from.assume_origin_not_negative();
    return from.template along<1>();
  }

  TDM_DEVICE void prefetch_argument() const {}

 private:
  static tensor<const T, 2> as_tensor(const stored_matrix& from) {
    return {static_cast<const T*>(from.data), {from.shape[1], from.shape[2]}, {from.pitch[1]}};
  }

  typename view::argument bound_;
};

/// The source of A, which an experts' GEMM gathers.
template <bool Gathers, class T, int Rows, int Columns, bool Multicasts, class... Tags>
using activation_source = std::conditional_t<Gathers, gathered_source<T, Rows, Columns, Tags...>,
                                             matrix_source<T, Rows, Columns, Multicasts, Tags...>>;

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
