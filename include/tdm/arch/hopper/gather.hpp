// Moves gathered rows 16 bytes to a lane. TMA would take a box for each row, and it starts boxes
// too slowly for short ones to fill the memory's pipe.
#pragma once

#include "tdm/arch/hopper/boxes.hpp"

namespace tdm::detail::inline for_hopper {

template <class Spec>
class gathered_rows {
  using T = typename Spec::element;
  using layout = typename Spec::layout;
  using lanes = lane_indices<Spec>;
  static constexpr int size = Spec::element_bytes;
  static constexpr unsigned chunks = ceil_div(Spec::step_elements(0) * size, 16);  // In a row.
  /// From this size on, a box for each row is as fast, and leaves the warp free.
  static constexpr int long_box_bytes = 1024;
  /// Whether loads cut the rows into two strips of 128 bytes. That takes fewer instructions for a
  /// full tile, but more for a short list of indices, so only tiles of over 64 rows do it.
  static constexpr bool has_strips = chunks == 16 && Spec::share * Spec::issuer_count > 64;

 public:
  /// Whether the window moves its rows this way, where their addresses are multiples of 16 bytes.
  static constexpr bool used = Spec::gathers && layout::chunk_bytes == 16 &&
                               (!boxes<Spec>::possible || boxes<Spec>::bytes < long_box_bytes);

  TDM_DEVICE void forget() { lanes_.forget(); }

  /// Starts the copies, and gives `done` one arrival when all have landed. Bytes that are out of
  /// bounds are filled with zeros, and not read.
  TDM_DEVICE void load(const placement<Spec>& at, const tensor<const T, 2>& source,
                       const void* buffer, barrier& done) {
    const std::uint32_t tile = arch::detail::lds_offset(buffer);
    // The general form takes three times the instructions.
    if (width(at, source) % 16 == 0 && source.pitch[0] <= UINT32_MAX / size) {
      each_chunk<8, std::uint32_t>(at, source, [&](const chunk& one) TDM_INLINE {
        asm volatile(
            "{ .reg .pred moved, zeros; setp.ne.b32 moved, %2, 0; setp.ne.b32 zeros, %3, 0;"
            "@moved cp.async.cg.shared.global.L2::256B [%0], [%1], 16, zeros; }" ::"r"(tile +
                                                                                       one.place),
            "l"(one.global), "r"(int{one.moved}), "r"(int{!one.exists})
            : "memory");
      });
    } else {
      each_chunk<1, std::uint64_t>(at, source, [&](const chunk& one) TDM_INLINE {
        if (!one.moved) return;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tile + one.place),
                     "l"(one.global), "r"(one.exists ? min(one.left, 16U) : 0)
                     : "memory");
      });
    }
    // This holds the phase open until the lane's copies have landed, and counts as no arrival.
    asm volatile(
        "cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(arch::detail::lds_offset(&done))
        : "memory");
    done.arrive();
  }

  /// A stored row must end on a multiple of 16 bytes.
  TDM_DEVICE void store(const placement<Spec>& at, const tensor<const T, 2>& target,
                        const void* buffer) {
    each_chunk<4, std::uint64_t>(at, target, [&](const chunk& one) TDM_INLINE {
      if (!one.moved || !one.exists) return;
      *reinterpret_cast<uint4*>(one.global) =
          *reinterpret_cast<const uint4*>(static_cast<const char*>(buffer) + one.place);
    });
  }

 private:
  struct chunk {
    unsigned place;  ///< In the buffer.
    std::uintptr_t global;
    unsigned left;  ///< Bytes from here to the end of the tensor's row or the tile's.
    bool exists;    ///< It begins within the tensor.
    bool moved;     ///< Its row is on the list.
  };

  /// The bytes of a row of the tile that are in bounds.
  TDM_DEVICE static unsigned width(const placement<Spec>& at, const tensor<const T, 2>& source) {
    return min<unsigned>(remaining(source.shape[1], at.origin[1]), Spec::step_elements(0)) * size;
  }

  /// Calls `move` for each of this lane's chunks. One warp has only its own instructions to hide
  /// their latency, so it takes `Batch` of them with no branch between.
  template <unsigned Batch, class Pitch, class Move>
  TDM_DEVICE void each_chunk(const placement<Spec>& at, const tensor<const T, 2>& source,
                             Move move) {
    lanes_.update(at);
    const auto rows = static_cast<unsigned>(at.own_rows());
    const auto height = static_cast<unsigned>(source.shape[0]);
    const auto pitch = static_cast<Pitch>(source.pitch[0] * size);
    const auto first = reinterpret_cast<std::uintptr_t>(source.data + at.origin[1]);
    const unsigned bytes = width(at, source);
    // Lanes take consecutive chunks of a strip of a row. A lane that takes one from each of several
    // strips needs its row's index and address only once.
    constexpr unsigned in_strip = Batch == 8 && has_strips ? 8 : chunks;
    constexpr unsigned turns = ceil_div(min(Spec::share, wave_size) * in_strip, wave_size);
    constexpr unsigned batch = min(turns, Batch);
    constexpr unsigned batches = ceil_div(turns, batch);
    constexpr bool unrolls = Batch == 8 && lanes::groups * batches <= 4;
    // Most layouts repeat after eight rows. Whole periods then go into an instruction's offset.
    constexpr bool repeats = chunks * 16 % layout::gap_period == 0;
    constexpr unsigned period = 8 * in_strip;
#pragma unroll(unrolls ? lanes::groups : 1)
    for (unsigned g = 0; g < lanes::groups; ++g) {
      const unsigned indices = lanes_.group(at, static_cast<int>(g));
#pragma unroll(unrolls ? batches : 1)
      for (unsigned turn = 0; turn < turns; turn += batch) {
        if (g * wave_size + turn * wave_size / in_strip >= rows) return;
        const auto start_of = [&](unsigned i) { return (g * in_strip + turn + i) * wave_size; };
        // Where the loops are unrolled, this removes the turns that lie past the warp's share.
        const auto is_needed = [&](unsigned i) {
          return !unrolls || start_of(i) / in_strip < Spec::share;
        };
        unsigned index[batch];
        TDM_UNROLL
        for (unsigned i = 0; i < batch && is_needed(i); ++i)
          index[i] =
              shuffle(indices, static_cast<int>(((turn + i) * wave_size + lane_id()) / in_strip));
        TDM_UNROLL
        for (unsigned i = 0; i < batch && is_needed(i); ++i) {
          const unsigned skipped = repeats ? start_of(i) / period * period : 0;
          const unsigned row = (start_of(i) - skipped + lane_id()) / in_strip;
          const unsigned own = (start_of(i) - skipped + lane_id()) % in_strip * 16;
          const std::uintptr_t global = first + own + std::uint64_t{index[i]} * pitch;
          const bool moved =
              skipped / in_strip + row < rows && (turns % batch == 0 || turn + i < turns);
          TDM_UNROLL
          for (unsigned strip = 0; strip < 16 * chunks; strip += 16 * in_strip) {
            const unsigned byte = strip + own;
            move(chunk{
                layout::offset(at.first_row() + row, byte) + layout::offset(skipped / in_strip, 0),
                global + strip, bytes - byte, index[i] < height && byte < bytes, moved});
          }
        }
      }
    }
  }

  lanes lanes_;
};

}  // namespace tdm::detail::inline for_hopper
