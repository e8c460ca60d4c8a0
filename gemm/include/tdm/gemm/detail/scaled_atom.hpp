// The matrix atom for block-scaled inputs on gfx1250.
#pragma once

#include "tdm/gemm/detail/wmma_atom.hpp"

namespace tdm::gemm::detail {

/// Reads a byte matrix from a tile in which it lies as R x Q tiles. Row-major is R = 1.
template <class Buffer, int R, int Q>
struct byte_reader {
  const Buffer& tile;

  template <class Vector>
  [[nodiscard]] TDM_DEVICE Vector read(unsigned row, unsigned byte) const {
    return tile.template read<Vector>(row / R,
                                      R == 1 ? byte : byte / Q * R * Q + row % R * Q + byte % Q);
  }
};

/// What one lane gives the instruction for 128 elements of K.
template <class Scales>
struct scaled_fragment {
  arch::int16 elements;
  Scales scales;
};

template <int Block>
using scale_word = std::conditional_t<Block == 32, int, long>;

/// The two halves of a wave take turns along K, in runs of 16 bytes, or of 24 for 6-bit elements.
template <int Bits, int Block, class Elements, class Scales>
struct stored_fragments {
  Elements elements;
  Scales scales;

  TDM_DEVICE scaled_fragment<scale_word<Block>> operator()(int row, int half, int slice) const {
    constexpr int run = Bits == 6 ? 24 : 16;
    constexpr int words = Bits == 6 ? 2 : 4;
    arch::int16 packed{};
    static_for<2 * Bits / words>([&](auto i) TDM_INLINE {
      constexpr int done = 4 * words * i;
      const auto piece = elements.template read<arch::vector<int, words>>(
          row, 16 * Bits * slice + done / run * 2 * run + done % run + half * run);
      static_for<words>([&](auto w) TDM_INLINE { packed[words * i + w] = piece[int{w}]; });
    });
    return {packed, scales.template read<scale_word<Block>>(row, 128 / Block * slice)};
  }
};

/// Quantises bf16 to MXFP4 on the way. A lane's two runs are whole blocks: `half` and `2 + half`.
template <class Buffer>
struct quantised_fragments {
  const Buffer& tile;
  rounding rules;

  TDM_DEVICE scaled_fragment<int> operator()(int row, int half, int slice) const {
    using pairs = arch::vector<unsigned, 4>;
    // The values have only 8 significant bits, so a lowest bit pushes exactly the ties outward.
    const unsigned nudge = rules.ties == tie_rule::away_from_zero ? 1 : 0;
    arch::int16 packed{};
    unsigned own_scales = 0;
    static_for<2>([&](auto run) TDM_INLINE {
      pairs raw[4];
      unsigned largest = 0;
      static_for<4>([&](auto i) TDM_INLINE {
        raw[i] = tile.template read<pairs>(row, 128 * slice + 64 * run + 32 * half + 8 * i);
        static_for<4>([&](auto w) TDM_INLINE {
          const unsigned pair = raw[i][int{w}];
          largest = __builtin_elementwise_max(
              largest, __builtin_elementwise_max(pair << 16 & 0x7fff0000, pair & 0x7fff0000));
        });
      });
      const unsigned scale = e8m0_scale(largest, minifloat_of(element_format::fp4), rules.scale);
      const unsigned keep = scale == e8m0_nan ? 0 : ~0U;
      const float reciprocal = e8m0_reciprocal(scale & keep);
      static_for<4>([&](auto i) TDM_INLINE {
        arch::float8 values;
        static_for<8>([&](auto e) TDM_INLINE {
          const unsigned pair = raw[i][e / 2] & keep;
          values[int{e}] =
              bit_cast<float>((e % 2 == 0 ? pair << 16 : pair & 0xffff0000)) * reciprocal;
          values[int{e}] = bit_cast<float>(bit_cast<unsigned>(float{values[int{e}]}) | nudge);
        });
        packed[4 * run + i] = arch::to_fp4x8(values);
      });
      own_scales |= scale << (16 * run);
    });
    own_scales <<= 8 * half;
    return {packed, static_cast<int>(own_scales | shuffle_xor(own_scales, 16))};
  }
};

template <element_format A, element_format B, scale_format ScaleA, scale_format ScaleB, class Tile>
class scaled_atom : public wmma_sums<Tile> {
  using base = wmma_sums<Tile>;

 public:
  static constexpr bool scaled = true;

  /// Each argument gives a lane's fragment for a row and a slice of 128 of K.
  template <class Activations, class Weights>
  TDM_DEVICE void step(const Activations& a, const Weights& b) {
    static_for<Tile::k / 128>([&](auto slice) TDM_INLINE {
      decltype(b(0, 0, 0)) weights[base::tiles_n];
      static_for<base::tiles_n>(
          [&](auto j) TDM_INLINE { weights[j] = b(this->row_b_ + 16 * j, this->half_, slice); });
      static_for<base::tiles_m>([&](auto i) TDM_INLINE {
        const auto activations = a(this->row_a_ + 16 * i, this->half_, slice);
        static_for<base::tiles_n>([&](auto j) TDM_INLINE {
          this->sums_[i][j] = arch::scaled_wmma<static_cast<int>(B), static_cast<int>(A),
                                                static_cast<int>(ScaleB), static_cast<int>(ScaleA)>(
              weights[j].elements, weights[j].scales, activations.elements, activations.scales,
              this->sums_[i][j]);
        });
      });
    });
  }

  TDM_DEVICE void flush() {}
};

}  // namespace tdm::gemm::detail
