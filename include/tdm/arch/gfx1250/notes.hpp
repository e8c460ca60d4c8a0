// What a kernel tells the simulator: text to print, where its tiles lie, and what the library's
// calls demand of the lanes and waves that make them.
//
// A section of the code object lists each note's address and a line of text, which names the
// registers that hold its values. Most notes add no instruction. One that must be seen even at the
// target of a branch has an `s_nop` of its own, which a card passes over.
#pragma once

#include <type_traits>

#include "tdm/arch/gfx1250/builtins.hpp"

#define TDM_DETAIL_NOTE_TEXT(text)                                 \
  ".pushsection .tdm.notes,\"\",@progbits\n.p2align 3\n.quad 1f\n" \
  ".asciz \"" text "\"\n.p2align 3\n.popsection\n1:"
#define TDM_DETAIL_NOTE(text, ...) asm volatile(TDM_DETAIL_NOTE_TEXT(text) " s_nop 0" ::__VA_ARGS__)

namespace tdm::arch::detail::inline for_gfx1250 {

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
  TDM_DETAIL_NOTE("tiles %0 %1 %2 %3 %4 %5 %6 %7 %8", "v"(arch::detail::lds_offset(&first)),
                  "n"(Operand), "n"(Slots), "n"(SlotBytes), "n"(Buffer::rows), "n"(Buffer::columns),
                  "n"(sizeof(typename Buffer::element)), "n"(Buffer::layout::pad_interval),
                  "n"(Buffer::layout::pad_amount));
#endif
}

/// Returns a value that has just come from another lane. The simulator traps unless all lanes ran
/// the instruction that fetched it.
template <class T>
  requires(sizeof(T) == 4)
TDM_DEVICE T from_whole_wave(T value) {
#if TDM_DEVICE_PASS
  // Not volatile, so that the compiler moves loads and stores as freely as without it.
  asm(TDM_DETAIL_NOTE_TEXT("from-whole-wave %0") : "+v"(value));
#endif
  return value;
}

/// The simulator traps unless all lanes are here.
TDM_DEVICE void note_whole_wave() {
#if TDM_DEVICE_PASS
  asm volatile(TDM_DETAIL_NOTE_TEXT("whole-wave"));
#endif
}

/// The simulator traps unless all active lanes have the same value.
TDM_DEVICE void note_uniform([[maybe_unused]] int value) {
#if TDM_DEVICE_PASS
  if (!__builtin_constant_p(value)) asm volatile(TDM_DETAIL_NOTE_TEXT("uniform %0")::"v"(value));
#endif
}

/// How many runs of each row of the sums the simulator is told of. Assembly can name only the first
/// 256 registers, and two whole products of many rows would spill.
template <int Rows, int Runs>
inline constexpr int noted_runs = Rows == 1 ? Runs : 1;

/// Says that these are the sums of the product that was noted last.
template <class Registers, int Rows, int Runs>
TDM_DEVICE void note_group_sums([[maybe_unused]] Registers (&sums)[Rows][Runs]) {
#if TDM_DEVICE_PASS
  constexpr int runs = noted_runs<Rows, Runs>;
  TDM_UNROLL
  for (int n = 0; n < Rows * runs; ++n)
    asm volatile(TDM_DETAIL_NOTE_TEXT("group-sums %0") : "+v"(sums[n / runs][n % runs]));
#endif
}

/// Follows a product that Hopper would make asynchronously, in four waves. `a` and `b` are the LDS
/// addresses of its operands; `a` is all ones for a fragment.
template <class Registers, int Rows, int Runs>
TDM_DEVICE void note_group_mma(Registers (&sums)[Rows][Runs], [[maybe_unused]] unsigned a,
                               [[maybe_unused]] unsigned b) {
#if TDM_DEVICE_PASS
  asm volatile(TDM_DETAIL_NOTE_TEXT("group-mma %1 %2") : "+v"(sums[0][0]) : "v"(a), "v"(b));
#endif
  note_group_sums(sums);
}

/// The same note ahead of a product, whose sums `note_group_sums` gives after it.
TDM_DEVICE void note_group_mma_begins([[maybe_unused]] unsigned a, [[maybe_unused]] unsigned b) {
#if TDM_DEVICE_PASS
  // The simulator takes this note after the instruction before it, so here is one that always runs.
  asm volatile("s_nop 0\n" TDM_DETAIL_NOTE_TEXT("group-mma %0 %1")::"v"(a), "v"(b));
#endif
}

/// Gives the first register of the fragment that the product which was noted last reads. Without
/// optimisation, loops are not unrolled as they are for Hopper, so this would mislead.
template <class Fragment>
TDM_DEVICE void note_group_fragment([[maybe_unused]] const Fragment& a) {
#if TDM_DEVICE_PASS && defined(__OPTIMIZE__)
  asm volatile(TDM_DETAIL_NOTE_TEXT("group-fragment %0")::"v"(a.word(0, 0)));
#endif
}

/// Keeps the compiler from making the first register of a fragment any later. The simulator could
/// not otherwise tell whether the source makes the fragment before a `group_wait` or after it. This
/// hinders the scheduler, so only a checked build does it.
template <class Fragment>
TDM_DEVICE void note_fragment_made([[maybe_unused]] const Fragment& made) {
#if TDM_DEVICE_PASS && defined(__OPTIMIZE__) && TDM_CHECKED
  asm volatile("" ::"v"(made.word(0, 0)));
#endif
}

/// Where Hopper would wait until at most `Pending` such products are unfinished.
template <int Pending, class Registers, int Rows, int Runs>
TDM_DEVICE void note_group_wait([[maybe_unused]] Registers (&sums)[Rows][Runs]) {
#if TDM_DEVICE_PASS
  TDM_DETAIL_NOTE("group-wait %0", "n"(Pending));
  // A fragment that the source makes after the wait must also be made after it in the code.
  __builtin_amdgcn_sched_barrier(0);
  constexpr int runs = noted_runs<Rows, Runs>;
  // This keeps the compiler from moving a use of the sums ahead of the note.
  TDM_UNROLL
  for (int n = 0; n < Rows * runs; ++n) asm volatile("" : "+v"(sums[n / runs][n % runs]));
#endif
}

/// Says that this wave gives up a slot of a ring, which none of its asynchronous products may still
/// read. If `Late`, Hopper would give it up only at the next such note, or at
/// `note_late_slot_released`.
template <bool Late, class Slot>
TDM_DEVICE void note_slot_released([[maybe_unused]] const Slot& slot) {
#if TDM_DEVICE_PASS && defined(__OPTIMIZE__)
  // Otherwise the compiler tests the address for null, twice, as it converts it.
  __builtin_assume(__builtin_amdgcn_is_shared(&slot));
  asm volatile(TDM_DETAIL_NOTE_TEXT("slot-released %0 %1 %2")::"s"(
                   uniform(static_cast<int>(arch::detail::lds_offset(&slot)))),
               "n"(sizeof(Slot)), "n"(int{Late}));
#endif
}

TDM_DEVICE void note_late_slot_released() {
#if TDM_DEVICE_PASS
  asm volatile(TDM_DETAIL_NOTE_TEXT("slot-released 0 0 1"));
#endif
}

}  // namespace tdm::arch::detail::inline for_gfx1250

#undef TDM_DETAIL_NOTE
#undef TDM_DETAIL_NOTE_TEXT
