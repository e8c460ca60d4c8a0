// Loads 16 bytes from global memory at any alignment, for tiles that TMA cannot address.
#pragma once

#include "tdm/arch/hopper/builtins.hpp"
#include "tdm/meta.hpp"

namespace tdm::detail::inline for_hopper {

/// `load` starts it and `words` waits for it, so that several can be in flight.
class unaligned_chunk {
 public:
  /// Of the chunk at `from`, only the first `count` elements exist, and the rest are zeros. Nothing
  /// is read outside the tensor, which lies from `first` up to `end`.
  template <class T>
  TDM_DEVICE void load(const T* from, int count, const T* first, const T* end) {
    constexpr int size = sizeof(T);
    const auto address = reinterpret_cast<std::uintptr_t>(from);
    const std::uintptr_t aligned = address & ~std::uintptr_t{15};
    const bool inside = count * size == 16 && aligned >= reinterpret_cast<std::uintptr_t>(first) &&
                        aligned + 32 <= reinterpret_cast<std::uintptr_t>(end);
    low_ = high_ = {};
    shift_ = inside ? static_cast<int>(address - aligned) : 0;
    if (inside) {
      low_ = load_aligned(aligned);
      if (shift_ != 0) high_ = load_aligned(aligned + 16);
    } else if (count > 0) {
      T elements[16 / size] = {};
      TDM_UNROLL
      for (int i = 0; i < 16 / size; ++i) {
        if (i < count) elements[i] = from[i];
      }
      low_ = bit_cast<uint4>(elements);
    }
  }

  /// The same for a whole chunk, or if not `wanted` for zeros. The 16 bytes on each side of it lie
  /// in the tensor too.
  TDM_DEVICE void load_inner(bool wanted, const void* from) {
    const auto address = reinterpret_cast<std::uintptr_t>(from);
    shift_ = static_cast<int>(address % 16);
    low_ = high_ = {};
    if (wanted) low_ = load_aligned(address - shift_);
    if (wanted) high_ = load_aligned(address - shift_ + 16);
  }

  [[nodiscard]] TDM_DEVICE uint4 words() const {
    std::uint32_t all[] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
    TDM_UNROLL
    for (int i = 0; i < 6; ++i) all[i] = (shift_ & 8) != 0 ? all[i + 2] : all[i];
    TDM_UNROLL
    for (int i = 0; i < 5; ++i) all[i] = (shift_ & 4) != 0 ? all[i + 1] : all[i];
    TDM_UNROLL
    for (int i = 0; i < 4; ++i) all[i] = __funnelshift_r(all[i], all[i + 1], 8 * shift_);
    return {all[0], all[1], all[2], all[3]};
  }

 private:
  /// The rest of these 256 bytes is usually the next step's, so L2 fetches all of them.
  TDM_DEVICE static uint4 load_aligned(std::uintptr_t address) {
    uint4 got;
    asm volatile("ld.global.L2::256B.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(got.x), "=r"(got.y), "=r"(got.z), "=r"(got.w)
                 : "l"(address)
                 : "memory");
    return got;
  }

  uint4 low_, high_;
  int shift_;
};

}  // namespace tdm::detail::inline for_hopper
