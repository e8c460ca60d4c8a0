// Reorders the bits of FP4 weights, so that Hopper widens them in half the instructions. It is done
// once, on the host, in place, and loses nothing.
//
// Each 16 bytes, which are 32 codes, become four words. Word t takes bytes t, 4 + t, 8 + t and
// 12 + t, which one lane multiplies. Their low codes go to its lower half, and their high codes to
// its upper half.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "tdm/error.hpp"

namespace tdm {
namespace detail {

/// For each of a word's four bytes, the places in a half of its code's bits, from the lowest on.
inline constexpr int repacked_places[4][4] = {
    {6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {14, 10, 11, 13}};

/// The bits that each byte sets in its word.
inline constexpr auto repacked_bits = [] {
  std::array<std::array<std::uint32_t, 256>, 4> table{};
  for (int n = 0; n < 4 * 256; ++n) {
    for (int bit = 0; bit < 8; ++bit)
      table[n / 256][n % 256] |= (n >> bit & 1U)
                                 << (repacked_places[n / 256][bit % 4] + bit / 4 * 16);
  }
  return table;
}();

inline void require_repackable(std::size_t bytes) {
  if (bytes % 16 != 0) refuse("the number of bytes", bytes, "a multiple of 16, to be repacked");
}

}  // namespace detail

/// Throws `invalid_argument` unless the size is a multiple of 16. So must that of each row be.
inline void repack_fp4(std::span<std::uint8_t> codes) {
  detail::require_repackable(codes.size());
  for (std::size_t at = 0; at < codes.size(); at += 16) {
    std::uint32_t words[4] = {};
    for (int i = 0; i < 16; ++i) words[i % 4] |= detail::repacked_bits[i / 4][codes[at + i]];
    std::memcpy(&codes[at], words, 16);
  }
}

/// The reverse.
inline void unpack_fp4(std::span<std::uint8_t> codes) {
  detail::require_repackable(codes.size());
  for (std::size_t at = 0; at < codes.size(); at += 16) {
    std::uint32_t words[4];
    std::memcpy(words, &codes[at], 16);
    for (int i = 0; i < 16; ++i) {
      std::uint32_t both = 0;
      for (int bit = 0; bit < 4; ++bit)
        both |= (words[i % 4] >> detail::repacked_places[i / 4][bit] & 0x10001) << bit;
      codes[at + i] = static_cast<std::uint8_t>(both | both >> 12);
    }
  }
}

}  // namespace tdm
