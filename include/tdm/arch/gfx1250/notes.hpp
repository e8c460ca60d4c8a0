// What a kernel tells the simulator: text to print, and where its tiles lie.
//
// A note is an `s_nop`, which a card passes over. A section of the code object lists its address
// and a line of text, which names the registers that hold its values.
#pragma once

#include <type_traits>

#include "tdm/arch/gfx1250/builtins.hpp"

#define TDM_DETAIL_NOTE(text, ...)                                     \
  asm volatile(                                                        \
      ".pushsection .tdm.notes,\"\",@progbits\n.p2align 3\n.quad 1f\n" \
      ".asciz \"" text "\"\n.p2align 3\n.popsection\n1: s_nop 0" ::__VA_ARGS__)

namespace tdm::arch::inline for_gfx1250 {

/// Adds an argument, which is a number or a pointer, to the wave's next `print` or `fail`.
template <class T>
TDM_DEVICE void note_argument([[maybe_unused]] T value) {
#if TDM_DEVICE_PASS
  if constexpr (std::is_floating_point_v<T>) {
    TDM_DETAIL_NOTE("real %0", "v"(static_cast<double>(value)));
  } else if constexpr (std::is_pointer_v<T>) {
    TDM_DETAIL_NOTE("integer %0", "v"(reinterpret_cast<std::uintptr_t>(value)));
  } else {
    TDM_DETAIL_NOTE("integer %0", "v"(static_cast<long long>(value)));
  }
#endif
}

template <class... Arguments>
TDM_DEVICE void print([[maybe_unused]] const char* format, Arguments... arguments) {
  (note_argument(arguments), ...);
#if TDM_DEVICE_PASS
  TDM_DETAIL_NOTE("print %0", "v"(format));
#endif
}

/// Ends the launch. The simulator has the file and the line from the code object.
template <class... Arguments>
TDM_DEVICE void fail(const char* condition, const char* /*file*/, int /*line*/,
                     [[maybe_unused]] const char* format, Arguments... arguments) {
  note_argument(condition);
  (note_argument(arguments), ...);
#if TDM_DEVICE_PASS
  TDM_DETAIL_NOTE("fail %0", "v"(format));
#endif
  trap();
}

/// Says that an operand of a ring has `Slots` tiles, `SlotBytes` apart, from this one on. A store
/// ring's operand is -1.
template <int Operand, int Slots, int SlotBytes, class Buffer>
TDM_DEVICE void note_tiles([[maybe_unused]] const Buffer& first) {
#if TDM_DEVICE_PASS
  TDM_DETAIL_NOTE("tiles %0 %1 %2 %3 %4 %5 %6 %7 %8", "v"(arch::lds_offset(&first)), "n"(Operand),
                  "n"(Slots), "n"(SlotBytes), "n"(Buffer::rows), "n"(Buffer::columns),
                  "n"(sizeof(typename Buffer::element)), "n"(Buffer::layout::pad_interval),
                  "n"(Buffer::layout::pad_amount));
#endif
}

}  // namespace tdm::arch::inline for_gfx1250

#undef TDM_DETAIL_NOTE
