// Printing and failing with a message, by CUDA's own calls.
#pragma once

#include <cstdio>

#include "tdm/arch/hopper/builtins.hpp"

// What `assert` calls. The C library declares it only without NDEBUG.
extern "C" __device__ void __assertfail(  // NOLINT(bugprone-reserved-identifier)
    const void* message, const void* file, unsigned line, const void* function, size_t char_size);

namespace tdm::arch::detail::inline for_hopper {

template <class... Arguments>
TDM_DEVICE void print(const char* format, Arguments... arguments) {
  ::printf(format, arguments..., 0);  // With no argument at all, the host's compiler warns.
}

template <class... Arguments>
TDM_DEVICE void fail(const char* condition, const char* file, int line, const char* format,
                     Arguments... arguments) {
  if (*format != 0) {
    print(format, arguments...);
    print("\n");
  }
  __assertfail(condition, file, line, "", 1);
}

// The remaining notes are for the simulator, which does not run Hopper's code.

template <int Operand, int Slots, int SlotBytes, class Buffer>
TDM_DEVICE void note_tiles(const Buffer& /*first*/) {}

template <class T>
TDM_DEVICE T from_whole_wave(T value) {
  return value;
}

TDM_DEVICE void note_whole_wave() {}
TDM_DEVICE void note_uniform(int /*value*/) {}

template <class Sums>
TDM_DEVICE void note_group_mma(Sums& /*sums*/, unsigned /*a*/, unsigned /*b*/) {}
TDM_DEVICE void note_group_mma_begins(unsigned /*a*/, unsigned /*b*/) {}
template <class Sums>
TDM_DEVICE void note_group_sums(Sums& /*sums*/) {}
template <class Fragment>
TDM_DEVICE void note_group_fragment(const Fragment& /*a*/) {}
template <class Fragment>
TDM_DEVICE void note_fragment_made(const Fragment& /*made*/) {}
template <int Pending, class Sums>
TDM_DEVICE void note_group_wait(Sums& /*sums*/) {}
template <bool Late, class Slot>
TDM_DEVICE void note_slot_released(const Slot& /*slot*/) {}
TDM_DEVICE void note_late_slot_released() {}

}  // namespace tdm::arch::detail::inline for_hopper
