// Reads a list of indices of any integer type, and keeps part of it in the lanes of a wave.
#pragma once

#include "tdm/device.hpp"
#include "tdm/integer.hpp"
#include "tdm/meta.hpp"
#include "tdm/tensor.hpp"

namespace tdm::detail {

/// An `index_list` whose type is a value. Where the list is made, the compiler knows that value.
struct any_index_list {
  const void* data = nullptr;
  int count = 0;
  int index_bytes = 4;

  template <class Index>
  TDM_HOST_DEVICE static constexpr any_index_list of(const index_list<Index>& list) {
    static_assert(
        std::is_integral_v<Index> && (sizeof(Index) >= 4 || std::is_same_v<Index, std::uint16_t>),
        "tdm::index_list: an index must be an integer of 32 or 64 bits, or uint16_t");
    return {list.data, list.count, sizeof(Index)};
  }

  /// A negative index, and one that 32 bits do not hold, comes out above every tensor's extent.
  [[nodiscard]] TDM_HOST_DEVICE unsigned at(int position) const {
    if (index_bytes == 2) return read<std::uint16_t>(position);
    if (index_bytes == 4) return read<std::uint32_t>(position);
    const auto wide = read<std::uint64_t>(position);
    return wide >> 32 == 0 ? static_cast<unsigned>(wide) : ~0U;
  }

 private:
  template <class Word>
  [[nodiscard]] TDM_HOST_DEVICE Word read(int position) const {
    Word word;
    __builtin_memcpy(
        &word, __builtin_assume_aligned(static_cast<const Word*>(data) + position, sizeof(Word)),
        sizeof(Word));
    return word;
  }
};

inline namespace TDM_TARGET {

/// The indices of one issuer's share of a gather, `GroupRows` to a register and one to a lane. They
/// are read at the first transfer, so a window may be made before its list has been written.
template <class Spec, int GroupRows = wave_size>
class lane_indices {
 public:
  static constexpr int groups = ceil_div(Spec::share, GroupRows);
  /// A longer share would cost too many registers, and is read again for each transfer.
  static constexpr bool held = groups <= 8;

  TDM_HOST_DEVICE void forget() { known_ = 0; }

#if TDM_GPU_COMPILER
  /// Returns whether the indices may differ from those of the last call.
  template <class Place>
  TDM_DEVICE bool update(const Place& at) {
    if (held && known_ != 0) return false;
    if constexpr (held) {
      TDM_UNROLL
      for (int g = 0; g < groups; ++g) lanes_[g] = read(at, g);
    }
    known_ = 1;
    return true;
  }

  /// The index of row `g * GroupRows + lane_id()` of the share, or 0 if that is not moved.
  template <class Place>
  [[nodiscard]] TDM_DEVICE unsigned group(const Place& at, int g) const {
    if constexpr (!held) return read(at, g);
    // Indexing by a variable would put the whole window into memory.
    unsigned index = lanes_[0];
    static_for<held ? groups : 1>([&](int other) TDM_INLINE {
      const unsigned candidate = lanes_[other];
      index = other == g ? candidate : index;
    });
    return index;
  }

 private:
  template <class Place>
  TDM_DEVICE static unsigned read(const Place& at, int g) {
    return at.own_index(g * GroupRows + lane_id());
  }
#endif

 private:
  unsigned lanes_[held ? groups : 1] = {};
  unsigned known_ = 0;
};

/// In place of the indices, in a window that has none.
struct no_indices {
  TDM_HOST_DEVICE void forget() {}
};

}  // namespace TDM_TARGET
}  // namespace tdm::detail
