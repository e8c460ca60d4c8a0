// One lane's neighbouring registers, read as one little-endian string of elements.
#pragma once

#include "sim/exec/wave.hpp"

namespace tdm::sim {

class packed_bits {
 public:
  packed_bits() = default;
  /// At most 16 registers.
  packed_bits(std::span<const lanes<std::uint32_t>> registers, int lane) {
    for (std::size_t i = 0; i < registers.size(); ++i) words_[i] = registers[i][lane];
  }

  /// Elements have at most 32 bits.
  [[nodiscard]] std::uint32_t get(int element, int width) const {
    const int at = element * width;
    const std::uint64_t pair = std::uint64_t{words_[at / 32 + 1]} << 32 | words_[at / 32];
    return (pair >> (at % 32)) & ((std::uint64_t{1} << width) - 1);
  }

  /// The element must still be zero.
  void put(int element, int width, std::uint32_t value) {
    const int at = element * width;
    const std::uint64_t pair = std::uint64_t{value} << (at % 32);
    words_[at / 32] |= static_cast<std::uint32_t>(pair);
    words_[at / 32 + 1] |= static_cast<std::uint32_t>(pair >> 32);
  }

  void write(std::span<lanes<std::uint32_t>> registers, int lane) const {
    for (std::size_t i = 0; i < registers.size(); ++i) registers[i][lane] = words_[i];
  }

 private:
  std::array<std::uint32_t, 17> words_{};
};

}  // namespace tdm::sim
