// Converts byte matrices between row-major and the preshuffled layouts that aiter uses. Host
// memory.
#pragma once

#include <span>
#include <vector>

#include "tdm/gemm/formats.hpp"

namespace tdm::gemm {

/// All but the last are tilings: each R x Q tile is contiguous and row-major, and so is the order
/// of the tiles. Rows and columns are padded to whole tiles.
enum class shuffle_layout : std::uint8_t {
  weights,         ///< 16 x 16, on gfx1250 and gfx950.
  activations,     ///< 2 x 128: aiter's optional layout for MXFP8 activations.
  scales_block32,  ///< 32 x 4.
  scales_block16,  ///< 32 x 8.
  scales_gfx950,   ///< Interleaved, with rows padded to 256 and columns to 8.
};

TDM_GEMM_API std::size_t shuffled_size(shuffle_layout layout, std::int64_t rows,
                                       std::int64_t columns);

/// `columns` counts bytes. Padding is zero, but 0x7f in E8M0 scales: the GEMM reads it, so it must
/// not be NaN. Throws `invalid_argument` if the sizes do not agree.
TDM_GEMM_API std::vector<std::uint8_t> shuffle(shuffle_layout layout,
                                               std::span<const std::uint8_t> row_major,
                                               std::int64_t rows, std::int64_t columns);

TDM_GEMM_API std::vector<std::uint8_t> unshuffle(shuffle_layout layout,
                                                 std::span<const std::uint8_t> shuffled,
                                                 std::int64_t rows, std::int64_t columns);

}  // namespace tdm::gemm
