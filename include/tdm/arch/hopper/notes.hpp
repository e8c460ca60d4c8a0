// Printing and failing with a message, by CUDA's own calls.
#pragma once

#include <cstdio>

#include "tdm/arch/hopper/builtins.hpp"

// What `assert` calls. The C library declares it only without NDEBUG.
extern "C" __device__ void __assertfail(  // NOLINT(bugprone-reserved-identifier)
    const void* message, const void* file, unsigned line, const void* function, size_t char_size);

namespace tdm::arch::inline for_hopper {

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

/// No tool reads this from Hopper's code.
template <int Operand, int Slots, int SlotBytes, class Buffer>
TDM_DEVICE void note_tiles(const Buffer& /*first*/) {}

}  // namespace tdm::arch::inline for_hopper
