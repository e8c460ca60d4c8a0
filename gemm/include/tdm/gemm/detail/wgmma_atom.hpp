// Hopper's matrix atom. Each group of four waves takes 64 rows of one operand and all rows of the
// other. For a short M the 64 rows are the weights', so that none of them is wasted.
#pragma once

#include "tdm/arch/hopper/matrix.hpp"
#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

template <class T, class Tile>
class plain_atom {
  static constexpr bool weights_first = Tile::waves_m == 1;
  static constexpr int width = weights_first ? Tile::m : Tile::n;
  static constexpr int column_quads = weights_first ? 1 : width / 16;

 public:
  static constexpr bool scaled = false;
  static constexpr int waves = Tile::waves_m * Tile::waves_n;
  static constexpr int quads = width / 8;
  static_assert(16 * waves == (weights_first ? Tile::n : Tile::m) && Tile::k % 64 == 0);

  using element = T;

  TDM_DEVICE plain_atom() { tdm::detail::arch::hold(sums_); }

  template <class A, class B>
  TDM_DEVICE void step(const A& a, const B& b) {
    if constexpr (weights_first) {
      multiply(b, a);
    } else {
      multiply(a, b);
    }
  }

  /// Until this, the last step may still be running.
  TDM_DEVICE void flush() {
    tdm::detail::arch::wgmma_wait<0>();
    tdm::detail::arch::hold(sums_);
  }

  TDM_DEVICE static quad_place place(unsigned q, unsigned wave, unsigned lane) {
    if constexpr (weights_first) {
      return {static_cast<int>(8 * q + 2 * (lane % 4) + lane / 4 % 2),
              static_cast<int>(16 * wave + 8 * (lane / 8 % 2) + 4 * (lane / 16))};
    } else {
      return {static_cast<int>(16 * wave + 8 * (q / column_quads) + lane / 4),
              static_cast<int>(16 * (q % column_quads) + 8 * (lane % 2) + 4 * (lane / 2 % 2))};
    }
  }

  /// Sums as wgmma leaves them, in pairs. They can be added up like this, and `arranged` last.
  template <int Q>
  [[nodiscard]] TDM_DEVICE quad result() const {
    constexpr int i = weights_first ? 4 * Q : 8 * (Q % column_quads) + 2 * (Q / column_quads);
    constexpr int j = i + (weights_first ? 2 : 4);
    return {{sums_[i], sums_[i + 1], sums_[j], sums_[j + 1]}};
  }

  /// Lanes trade pairs here, so all of the wave must call this.
  TDM_DEVICE static quad arranged(quad q) {
    if constexpr (weights_first) {
      trade(q.at[0], q.at[1], 4);
      trade(q.at[2], q.at[3], 4);
    }
    trade(q.at[0], q.at[2], weights_first ? 8 : 1);
    trade(q.at[1], q.at[3], weights_first ? 8 : 1);
    return q;
  }

  /// Whether `store_octets` exists. It halves the stores of a large tile.
  static constexpr bool has_octets = !weights_first && width >= 32;

  /// Rounds the sums to T, and calls `store(place, words)` with eight neighbouring columns at a
  /// time.
  template <class Store>
  TDM_DEVICE void store_octets(Store store) const {
    const int lane = lane_id();
    const int row = thread_id() / wave_size * 16 + lane / 4;
    static_for<width / 16>([&](auto n) TDM_INLINE {
      // Four blocks of 8 x 8, one for each lane of four: side by side, or two by two at the end.
      constexpr bool square = width % 32 != 0 && n == width / 16 - 1;
      constexpr int first = 16 * (n / 2) + (square ? 0 : 2 * (n % 2));
      std::uint32_t words[4];
      static_for<4>([&](auto block) TDM_INLINE {
        constexpr int i = first + (square ? 2 : 4) * block;
        words[block] = tdm::detail::arch::rounded_pair<T>(sums_[i], sums_[i + 1]);
      });
      trade(words[0], words[1], 1);
      trade(words[2], words[3], 1);
      trade(words[0], words[2], 2);
      trade(words[1], words[3], 2);
      store(square ? quad_place{row + 8 * (lane % 2), 16 * n + 8 * (lane / 2 % 2)}
                   : quad_place{row + 8 * (n % 2), 32 * (n / 2) + 8 * (lane % 4)},
            words);
    });
  }

 private:
  /// Transposes a 2 x 2 block that lies across two lanes.
  template <class Word>
  TDM_DEVICE static void trade(Word& first, Word& second, int mask) {
    const bool upper = (lane_id() & mask) != 0;
    const Word received = shuffle_xor(upper ? first : second, mask);
    first = upper ? received : first;
    second = upper ? second : received;
  }

  template <class First, class Second>
  TDM_DEVICE void multiply(const First& first, const Second& second) {
    namespace arch = tdm::detail::arch;
    const std::uint64_t tall = arch::matrix_descriptor(arch::lds_offset(&first) + group_offset_);
    const std::uint64_t wide = arch::matrix_descriptor(arch::lds_offset(&second));
    arch::wgmma_begin();
    TDM_UNROLL
    for (int byte = 0; byte < 2 * Tile::k; byte += 32) {
      arch::wgmma<T>(sums_, tall + First::layout::unswizzled(0, byte) / 16,
                     wide + Second::layout::unswizzled(0, byte) / 16);
    }
    arch::wgmma_commit();
    arch::wgmma_wait<1>();
  }

  int group_offset_ = waves == 4 ? 0 : wave_id() / 4 * 64 * 128;
  float sums_[width / 2] = {};
};

}  // namespace tdm::gemm::detail
