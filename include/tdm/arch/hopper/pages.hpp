// A paged window's loads on Hopper, all by TMA.
//
// A tensor map's bounds are fixed on the host, and a sequence's length is not known there. So the
// map has two dimensions that both step by a row. The box spans the inner one, which is one part
// long: started at `part_rows - n`, it has n rows in bounds and then zeros. The outer one makes up
// for that start, and the map begins a part ahead of the cache so that it is never negative. No
// element ahead of the cache is in a box, but that address may have to be mapped: see docs/tags.md.
#pragma once

#include "tdm/detail/page_spec.hpp"
#include "tdm/window.hpp"

namespace tdm::detail::inline for_hopper {

template <class Spec>
class page_engine {
  using T = typename Spec::element;
  using layout = typename Spec::layout;
  static constexpr int size = Spec::element_bytes;
  static constexpr int part_rows = Spec::part_rows;
  static constexpr int box_columns =
      layout::swizzle_bytes != 0 ? layout::swizzle_bytes / size : Spec::columns;
  static constexpr int strips = Spec::columns / box_columns;
  static_assert(part_rows <= 256 && box_columns <= 256 && box_columns * size % 16 == 0 &&
                    part_rows * box_columns * size % 128 == 0,
                "tdm::paged_window: TMA moves a page's part of a tile as at most 256 by 256 "
                "elements, in rows of 16 n bytes and 128 n bytes in all; change the tile");

 public:
  struct argument {
    CUtensorMap map;
  };
  static constexpr int transfers = 1;

  static argument bind(const tensor<const T, 4>& cache) {
    if (const std::string obstacle = tma_obstacle(cache); !obstacle.empty())
      throw invalid_argument(obstacle + ". Pad the cache");
    const std::int64_t pitch = Spec::page_rows == 1 ? 16 : cache.pitch[1];
    const auto ahead = reinterpret_cast<std::uintptr_t>(cache.data) - part_rows * pitch * size;
    const tensor<const T, 5> rows_twice{
        reinterpret_cast<const T*>(ahead),
        {cache.shape[0], cache.shape[2], Spec::page_rows + 1, part_rows, cache.shape[3]},
        {cache.pitch[0], cache.pitch[2], pitch, pitch}};
    return {make_tensor_map(rows_twice, {1, 1, 1, part_rows, box_columns}, layout::swizzle_bytes,
                            true)};
  }

  TDM_DEVICE page_engine(const argument& cache, int head) : cache_(&cache), head_(head) {}

  /// Loads the rows of the tile from `first_row` on. `find(n)` gives the `page_part` of part n.
  template <class Find>
  TDM_DEVICE void load(typename Spec::buffer& tile, int first_row, int column, barrier* done,
                       bool live, Find find) const {
    if (!live) return;
    if (arch::elected())
      arch::barrier_arrive_expecting(done->cell(), Spec::share * Spec::columns * size);
    constexpr int unrolled = Spec::parts <= 8 ? Spec::parts : 4;
#pragma unroll unrolled
    for (int n = 0; n < Spec::parts; ++n) {
      const page_part part = find(n);
      const int row = first_row + n * part_rows;
      // A page of 2^31 or more turns negative, and is out of bounds as well.
      const int page = column < 0 ? -1 : static_cast<int>(part.page);
      if (!arch::elected()) continue;
      static_for<strips>([&](int strip) TDM_INLINE {
        unsigned lds = arch::lds_offset(&tile);
        if constexpr (layout::swizzle_bytes != 0) {
          lds += layout::unswizzled(row, strip * layout::swizzle_bytes);
        } else {
          lds += layout::offset(row, 0);
        }
        const coordinates<5> at{page, head_, part.row + part.rows, part_rows - part.rows,
                                column + strip * box_columns};
        tma<tma_op::load>(&cache_->map, at, lds, arch::lds_offset(done),
                          l2_policy(Spec::caching::hint), 0);
      });
    }
  }

  TDM_DEVICE static void prefetch_argument(const argument& cache) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&cache.map));
  }

 private:
  const argument* cache_;
  int head_;
};

}  // namespace tdm::detail::inline for_hopper
