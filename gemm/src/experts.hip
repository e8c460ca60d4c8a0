// The kernels of the experts' GEMM whose activations are bf16 (TDM_OBJECT 0) or f16 (1).
#include "gemm/src/prebuilt.hpp"
#include "tdm/gemm/detail/dispatch.hpp"
#include "tdm/gemm/reducer/experts.hpp"

namespace tdm::gemm::detail {
namespace {

/// A format's last tile has the path around TMA, and stands in for the other where that is needed.
template <input_format F, input_layout Layout, std::size_t Index>
bool run_if_tile(const call& what) {
  static constexpr std::span<const tiling> tiles = experts_tiles_for(current_target, F);
  if (what.chosen.problem.layout != Layout || what.chosen.tile != tiles[Index]) return false;
  constexpr bool is_last = Index + 1 == tiles.size();
  using inputs =
      typename decltype(inputs_for<F, Layout, shape_of<tiles[Index]>, false,
                                   std::conditional_t<is_last, any_alignment, assume_aligned>,
                                   true>())::type;
  if constexpr (!is_last) {
    if (!inputs::is_aligned(what)) {
      experts_plan other = *what.experts;
      other.product.tile = tiles.back();
      other.product.rows = tiles.back().m;
      other.product.columns = tiles.back().n;
      return run_if_tile<F, Layout, tiles.size() - 1>(
          checked_call(other, what.data, *what.routes, what.scratch, what.stream));
    }
  }
  kernel<inputs, grouped_schedule, experts_reduce>::launch(what, standard_epilogue(what));
  return true;
}

template <std::size_t Index>
bool run_if_format(const call& what) {
  static constexpr input_format format = prebuilt_formats[Index].format;
  if constexpr (format.a != (TDM_OBJECT == 0 ? element_format::bf16 : element_format::f16)) {
    return false;
  } else {
    constexpr std::size_t tiles = experts_tiles_for(current_target, format).size();
    if (kernel_format(what.chosen.problem.inputs) != format) return false;
    return [&]<std::size_t... Tile>(std::index_sequence<Tile...> /*all*/) {
      return ((run_if_tile<format, input_layout::row_major, Tile>(what) ||
               run_if_tile<format, other_layout(current_target, format), Tile>(what)) ||
              ...);
    }(std::make_index_sequence<tiles>{});
  }
}

}  // namespace

template <target Chip, int Object>
bool run_prebuilt_experts(const call& what) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    return (run_if_format<Index>(what) || ...);
  }(std::make_index_sequence<std::size(prebuilt_formats)>{});
}

template bool run_prebuilt_experts<current_target, TDM_OBJECT>(const call&);

}  // namespace tdm::gemm::detail
