// The gfx1250 instructions under windows, barriers and pipelines.
//
// Operand counts and types are read off each builtin's signature, never off a version number.
// On other AMD targets all of this compiles, and what the chip lacks traps.
#pragma once

#include <utility>

#include "tdm/arch/traits.hpp"
#include "tdm/fields.hpp"
#include "tdm/limits.hpp"

#if TDM_GFX1250
#define TDM_DETAIL_ON_GFX1250(...) __VA_ARGS__
#else
#define TDM_DETAIL_ON_GFX1250(...) __builtin_trap()
#endif

// At -O0 every variable is in memory, and asking for it in a scalar register crashes clang.
#if defined(__OPTIMIZE__)
#define TDM_DETAIL_IF_OPTIMISING(...) __VA_ARGS__
#else
#define TDM_DETAIL_IF_OPTIMISING(...)
#endif

// A section of the code object lists each trap's address and reason, for the simulator's report.
#define TDM_DETAIL_TRAP(message)                                       \
  asm volatile(                                                        \
      ".pushsection .tdm.traps,\"\",@progbits\n.p2align 3\n.quad 1f\n" \
      ".asciz \"" message "\"\n.p2align 3\n.popsection\n1: s_trap 2"); \
  __builtin_trap()

namespace tdm::arch::detail::inline for_gfx1250 {

template <class T, int N>
using vector __attribute__((ext_vector_type(N))) = T;

template <class T>
using lds_pointer = __attribute__((address_space(3))) T*;

/// The optimiser believes that transfers and their waits touch no memory. This tells it otherwise.
TDM_DEVICE void compiler_fence() { asm volatile("" ::: "memory"); }

/// Keeps a branch from being turned into selects, or merged with one that has another tag.
template <int Tag>
TDM_DEVICE void keep_branch() {
  asm volatile("" ::"n"(Tag));
}

/// The compiler's scheduler moves nothing across this. Only Hopper needs the condition.
TDM_DEVICE void split_schedule(bool /*never*/) { __builtin_amdgcn_sched_barrier(0); }

[[noreturn]] TDM_DEVICE void trap() { __builtin_trap(); }

TDM_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

/// Pins a wave-uniform value in a scalar register. The optimiser then cannot merge later arithmetic
/// with earlier into forms that only the vector unit has.
TDM_DEVICE unsigned in_scalar_register(unsigned value) {
  auto scalar = static_cast<unsigned>(uniform(static_cast<int>(value)));
  TDM_DETAIL_IF_OPTIMISING(asm("" : "+s"(scalar)));
  return scalar;
}

TDM_DEVICE std::uint64_t in_scalar_register(std::uint64_t value) {
  std::uint64_t scalar = static_cast<unsigned>(uniform(static_cast<int>(value)));
  scalar |= std::uint64_t{static_cast<unsigned>(uniform(static_cast<int>(value >> 32)))} << 32;
  TDM_DETAIL_IF_OPTIMISING(asm("" : "+s"(scalar)));
  return scalar;
}

/// A zero that the optimiser does not know, and takes to differ from that of another `owner`.
TDM_DEVICE unsigned distinct_zero([[maybe_unused]] unsigned owner) {
  unsigned zero = 0;
  TDM_DETAIL_IF_OPTIMISING(asm("" : "+s"(zero) : "s"(in_scalar_register(owner))));
  return zero;
}

/// Replaces one half of a dword. Written with shifts, this too would go to the vector unit.
TDM_DEVICE std::uint32_t with_half(std::uint32_t word, int half, std::uint16_t value) {
  auto halves = __builtin_bit_cast(vector<std::uint16_t, 2>, word);
  halves[half] = value;
  return __builtin_bit_cast(std::uint32_t, halves);
}

/// The value is computed here, and not again wherever it is used. Nor can what is worked out
/// from it leave a loop around this.
template <class T>
TDM_DEVICE void compute_here([[maybe_unused]] T& value) {
  TDM_DETAIL_IF_OPTIMISING(asm volatile("" : "+v"(value)));
}

/// Whether all lanes of the wave are here.
TDM_DEVICE bool whole_wave_is_active() { return __builtin_amdgcn_read_exec_lo() == ~0U; }

/// A bit for each lane in which the condition holds.
TDM_DEVICE unsigned ballot([[maybe_unused]] bool condition) {
  TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_ballot_w32(condition));
}

TDM_DEVICE int read_lane(int value, int lane) { return __builtin_amdgcn_readlane(value, lane); }

/// Waves are formed in this order, whatever the shape of the workgroup.
TDM_DEVICE int thread_id() {
  return static_cast<int>(
      __builtin_amdgcn_workitem_id_x() +
      __builtin_amdgcn_workgroup_size_x() *
          (__builtin_amdgcn_workitem_id_y() +
           __builtin_amdgcn_workgroup_size_y() * __builtin_amdgcn_workitem_id_z()));
}

TDM_DEVICE int wave_id() { return uniform(thread_id()) >> 5; }

TDM_DEVICE int workgroup_threads() {
  return __builtin_amdgcn_workgroup_size_x() * __builtin_amdgcn_workgroup_size_y() *
         __builtin_amdgcn_workgroup_size_z();
}

/// Tells the optimiser that the workgroup is one row of so many threads.
template <int Threads>
TDM_DEVICE void assume_row_of_threads() {
  if (__builtin_amdgcn_workitem_id_y() != 0) __builtin_unreachable();
  if (__builtin_amdgcn_workitem_id_z() != 0) __builtin_unreachable();
  if (workgroup_threads() != Threads) __builtin_unreachable();
}

/// Brings the first `Bytes` of the kernel's arguments into the scalar cache, all at once. The
/// compiler loads each argument near its use, and each new line would then cost a trip to memory.
template <std::size_t Bytes>
TDM_DEVICE void fetch_arguments() {
  constexpr std::size_t line_bytes = 128, lines = (Bytes - 4) / line_bytes + 1;
  if constexpr (Bytes > 2 * line_bytes) {
    using word = const __attribute__((address_space(4))) std::uint32_t;
    word* const words = (word*)__builtin_amdgcn_kernarg_segment_ptr();
    std::uint32_t all = 0;
    TDM_UNROLL
    for (std::size_t line = 0; line < lines; ++line) all |= words[line * line_bytes / 4];
    asm volatile("" ::"s"(all));
  }
}

TDM_DEVICE int shuffle(int value, int lane) {
  return __builtin_amdgcn_ds_bpermute(lane * 4, value);
}

TDM_DEVICE int shuffle_xor(int value, int mask) {
  // The halves of a wave can change places without a trip through the LDS unit.
  if (__builtin_constant_p(mask) && mask == 16) {
    TDM_DETAIL_ON_GFX1250(
        return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xfedcba98, false, false));
  }
  return shuffle(value, (thread_id() % wave_size) ^ mask);
}

TDM_DEVICE int workgroup_id(int axis) {
  if (axis == 0) return static_cast<int>(__builtin_amdgcn_workgroup_id_x());
  if (axis == 1) return static_cast<int>(__builtin_amdgcn_workgroup_id_y());
  return static_cast<int>(__builtin_amdgcn_workgroup_id_z());
}

TDM_DEVICE int grid_size(int axis) {
  // The hidden kernel arguments start with the three workgroup counts.
  return ((const __attribute__((address_space(4))) int*)__builtin_amdgcn_implicitarg_ptr())[axis];
}

/// Outside a cluster launch nothing promises what the cluster registers hold.
TDM_DEVICE bool in_cluster() {
#if TDM_GFX1250
  constexpr int ib_sts2_bits_9_to_6 = 28 | (6 << 6) | (3 << 11);
  return __builtin_amdgcn_s_getreg(ib_sts2_bits_9_to_6) != 0;
#else
  return false;
#endif
}

TDM_DEVICE int cluster_position([[maybe_unused]] int axis) {
  if (!in_cluster()) return 0;
  TDM_DETAIL_ON_GFX1250(
      return static_cast<int>(axis == 0   ? __builtin_amdgcn_cluster_workgroup_id_x()
                              : axis == 1 ? __builtin_amdgcn_cluster_workgroup_id_y()
                                          : __builtin_amdgcn_cluster_workgroup_id_z()));
}

TDM_DEVICE int cluster_size([[maybe_unused]] int axis) {
  if (!in_cluster()) return 1;
  TDM_DETAIL_ON_GFX1250(
      return 1 + static_cast<int>(axis == 0   ? __builtin_amdgcn_cluster_workgroup_max_id_x()
                                  : axis == 1 ? __builtin_amdgcn_cluster_workgroup_max_id_y()
                                              : __builtin_amdgcn_cluster_workgroup_max_id_z()));
}

TDM_DEVICE void* dynamic_lds() {
  extern __attribute__((shared, aligned(1024))) unsigned char tdm_dynamic_lds[];
  return tdm_dynamic_lds;
}

/// How much dynamic LDS the launch gave. It is one of the hidden kernel arguments.
TDM_DEVICE unsigned dynamic_lds_bytes() {
  return (
      (const __attribute__((address_space(4))) unsigned*)__builtin_amdgcn_implicitarg_ptr())[30];
}

/// Notes in a section of the code object that this code uses so much dynamic LDS. The simulator
/// and `tdm isa` read it.
template <std::size_t Bytes>
TDM_DEVICE void record_lds_use() {
  asm volatile(
      ".pushsection .tdm.lds,\"\",@progbits\n.p2align 3\n.quad 1f\n.quad %0\n.popsection\n1:" ::"n"(
          Bytes));
}

TDM_DEVICE bool is_in_lds([[maybe_unused]] const void* pointer) {
  TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_is_shared(pointer));
}

/// A kernel object's LDS is static, so that its metadata shows it.
inline constexpr bool kernel_lds_is_dynamic = false;

/// The LDS of a kernel object. Other AMD targets might have no room for it.
template <class T>
TDM_DEVICE T& kernel_lds() {
#if TDM_GFX1250
  __attribute__((shared)) T object;
  return object;
#else
  trap();
#endif
}

TDM_DEVICE std::uint32_t lds_offset(const void* pointer) {
  return static_cast<std::uint32_t>(
      reinterpret_cast<std::uintptr_t>((lds_pointer<const char>)pointer));
}

/// Clang has no builtin for this. Unlike assembly, the intrinsic spares the compiler's own waits.
__attribute__((device)) void s_wait_dscnt(short pending) __asm("llvm.amdgcn.s.wait.dscnt");

/// Waits for this wave's LDS reads and writes. The compiler adds no such wait before a transfer
/// or a barrier, and may drop a fence in a workgroup of one wave.
TDM_DEVICE void wait_lds() {
  compiler_fence();
  TDM_DETAIL_ON_GFX1250(s_wait_dscnt(0));
  compiler_fence();
}

/// Orders this wave's LDS accesses before transfers that are issued later.
TDM_DEVICE void fence_lds_for_transfers() { wait_lds(); }

/// Execution only: no memory is ordered.
TDM_DEVICE void workgroup_barrier() {
  compiler_fence();
  __builtin_amdgcn_s_barrier();
  compiler_fence();
}

/// A barrier for waves 0 up to `Waves`. Only a chip with `latency_bound_output` defines it.
template <int Waves>
__attribute__((device)) void sync_first_waves();

TDM_DEVICE void sync_workgroup() {
  wait_lds();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "global");
  workgroup_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "global");
}

/// The two halves of the workgroup barrier. Only Hopper needs the cell.
TDM_DEVICE void arrive_workgroup(std::uint64_t& /*cell*/) {
  wait_lds();
  TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_signal(-1));
  compiler_fence();
}
TDM_DEVICE void wait_workgroup(std::uint64_t& /*cell*/, int /*parity*/) {
  compiler_fence();
  TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_wait(-1));
  compiler_fence();
}

// Only a chip that `moves_registers` defines these.
template <int Count>
__attribute__((device)) void give_registers();
template <int Count>
__attribute__((device)) void take_registers();

TDM_DEVICE void sync_cluster() {
  TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_fence(__ATOMIC_RELEASE, "cluster");
                        __builtin_amdgcn_s_cluster_barrier();
                        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "cluster"));
}

// Launches do not overlap on gfx1250.
TDM_DEVICE void release_next_kernel() {}
TDM_DEVICE void wait_for_previous_kernel() {}

/// Blocks until at most `Pending` of this wave's transfers are unfinished.
template <int Pending>
TDM_DEVICE void wait_transfers() {
  constexpr int deepest = limits::max_outstanding_transfers - 1;
  [[maybe_unused]] constexpr int count = Pending < deepest ? Pending : deepest;
  TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_wait_tensorcnt(count));
  compiler_fence();
}

template <int Pending>
TDM_DEVICE void wait_stores() {
  wait_transfers<Pending>();
}

TDM_DEVICE void finish_stores() { wait_transfers<0>(); }

// --- Tensor instructions ---

template <class Vector>
TDM_DEVICE Vector descriptor_group(const descriptor& d, int group) {
  Vector words;
  TDM_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(Vector) / 4); ++i) {
    words[i] = d.words[group_start(group) + i];
  }
  return words;
}

template <int Group, int... Word>
TDM_DEVICE void pin_group(descriptor& d, std::integer_sequence<int, Word...> /*all*/) {
  constexpr int first = group_start(Group);
  // No loop may fill this: at -O1 it would pass through memory, and no longer count as uniform.
  vector<int, sizeof...(Word)> words{uniform(static_cast<int>(d.words[first + Word]))...};
  TDM_DETAIL_IF_OPTIMISING(asm volatile("" : "+s"(words)));
  ((d.words[first + Word] = words[Word]), ...);
}

/// Pins groups 0 and 1. Where scalar registers are short, clang would else keep a copy of each
/// descriptor of a loop in vector registers.
TDM_DEVICE void keep_in_scalar_registers(descriptor& d) {
  pin_group<0>(d, std::make_integer_sequence<int, 4>{});
  pin_group<1>(d, std::make_integer_sequence<int, 8>{});
}

#if TDM_GFX1250
// Compilers differ in whether there is a fifth group, and in which groups are unsigned. `First` is
// the type of a word of group 0, and `Rest` that of the other groups.

template <class First, class Rest>
concept takes_six_operands = requires(vector<First, 4> g0, vector<Rest, 8> g1, vector<Rest, 4> g2) {
  __builtin_amdgcn_tensor_load_to_lds(g0, g1, g2, g2, g1, 0);
};

template <class First, class Rest>
concept takes_five_operands =
    requires(vector<First, 4> g0, vector<Rest, 8> g1, vector<Rest, 4> g2) {
      __builtin_amdgcn_tensor_load_to_lds(g0, g1, g2, g2, 0);
    };

/// Tries all groups unsigned, then only group 0, then none.
template <direction Way, int Policy, class First = unsigned, class Rest = unsigned>
TDM_DEVICE void tensor_instruction(const descriptor& d) {
  if constexpr (takes_six_operands<First, Rest> || takes_five_operands<First, Rest>) {
    const auto g0 = descriptor_group<vector<First, 4>>(d, 0);
    const auto g1 = descriptor_group<vector<Rest, 8>>(d, 1);
    const auto g2 = descriptor_group<vector<Rest, 4>>(d, 2);
    const auto g3 = descriptor_group<vector<Rest, 4>>(d, 3);
    if constexpr (takes_six_operands<First, Rest> && Way == direction::load) {
      __builtin_amdgcn_tensor_load_to_lds(g0, g1, g2, g3, vector<Rest, 8>{}, Policy);
    } else if constexpr (takes_six_operands<First, Rest>) {
      __builtin_amdgcn_tensor_store_from_lds(g0, g1, g2, g3, vector<Rest, 8>{}, Policy);
    } else if constexpr (Way == direction::load) {
      __builtin_amdgcn_tensor_load_to_lds(g0, g1, g2, g3, Policy);
    } else {
      __builtin_amdgcn_tensor_store_from_lds(g0, g1, g2, g3, Policy);
    }
  } else if constexpr (__is_same(Rest, unsigned)) {
    tensor_instruction<Way, Policy, unsigned, int>(d);
  } else {
    static_assert(!__is_same(First, int), "tdm: this compiler's tensor builtins are unknown");
    tensor_instruction<Way, Policy, int, int>(d);
  }
}
#endif

/// One transfer. If `Guarded`, it waits first while the wave has as many outstanding as is safe.
template <direction Way, int Policy, bool Guarded = true>
TDM_DEVICE void issue([[maybe_unused]] const descriptor& d) {
  Guarded ? wait_transfers<limits::max_outstanding_transfers - 1>() : compiler_fence();
  TDM_DETAIL_ON_GFX1250(tensor_instruction<Way, Policy>(d));
}

/// Asks for the line at each active lane's address to be brought into L2.
TDM_DEVICE void prefetch_line([[maybe_unused]] std::uint64_t address) {
  [[maybe_unused]] constexpr int shader_engine_scope = 1 << 3;
  TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_global_prefetch(
      (const __attribute__((address_space(1))) void*)address, shader_engine_scope));
}

// --- Barriers in LDS: pending count in bits 28:0, phase in 31:29, reload count in 47:32 ---

TDM_DEVICE void barrier_init(std::uint64_t& cell, int arrivals) {
  const auto count = static_cast<std::uint64_t>(arrivals - 1);
  cell = count | count << 32;
}

/// Makes the barriers that this thread has initialised known to transfers.
TDM_DEVICE void fence_barrier_init() { wait_lds(); }

// Only where `multicast_writes_to_peers` do a ring's peers use each other's barriers.
TDM_DEVICE void share_barriers_with_cluster() { trap(); }
TDM_DEVICE void barrier_arrive_at_peers(std::uint64_t& /*cell*/, unsigned /*peers*/) { trap(); }

/// One arrival, ordered after the wave's LDS accesses. The instruction counts per active lane.
TDM_DEVICE void barrier_arrive([[maybe_unused]] std::uint64_t& cell) {
  compiler_fence();
  if (thread_id() % wave_size == 0) {
    TDM_DETAIL_ON_GFX1250(static_cast<void>(
        __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64((lds_pointer<long>)&cell, 1)));
  }
  __builtin_amdgcn_wave_barrier();
  compiler_fence();
}

TDM_DEVICE void barrier_wait(std::uint64_t& cell, int parity) {
  const auto low = (lds_pointer<int>)&cell;
  const auto is_open = [&]() TDM_INLINE {
    return ((uniform(__atomic_load_n(low, __ATOMIC_RELAXED)) >> 29) & 1) == parity;
  };
  // The first poll stands apart, so that a wave which need not wait takes no branch.
  if (__builtin_expect(is_open(), 0)) {
    do __builtin_amdgcn_s_sleep(1);
    while (is_open());
  }
  compiler_fence();
}

// --- Named barriers. The compiler picks their numbers, so they are only named by address. ---

// In an array of named barriers, LLVM 24's back end takes element 1 to be 16 barriers after element
// 0, which would hang the card. There each barrier is a variable of its own, and choosing one at
// run time costs two instructions for each.
#ifndef TDM_DETAIL_SEPARATE_BARRIERS
#define TDM_DETAIL_SEPARATE_BARRIERS (__clang_major__ >= 24)
#endif

template <class Owner, int Count>
struct named_barrier_set {
#if TDM_GFX1250 && TDM_DETAIL_SEPARATE_BARRIERS
  template <int From = 0>
  TDM_DEVICE static __amdgpu_named_workgroup_barrier_t* at(int index) {
    __attribute__((shared)) __amdgpu_named_workgroup_barrier_t barrier;
    if constexpr (From + 1 == Count) {
      return &barrier;
    } else {
      return index == From ? &barrier : at<From + 1>(index);
    }
  }
#elif TDM_GFX1250
  TDM_DEVICE static __amdgpu_named_workgroup_barrier_t* at(int index) {
    __attribute__((shared)) __amdgpu_named_workgroup_barrier_t barriers[Count];
    return &barriers[index];
  }
#endif

  /// A word of LDS that goes with the set, in which its user can note who has it.
  TDM_DEVICE static std::uint32_t& owner() {
    __attribute__((shared)) std::uint32_t word;
    return word;
  }

  TDM_DEVICE static void init([[maybe_unused]] int index, [[maybe_unused]] int waves) {
    TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_init(at(index), waves));
  }

  TDM_DEVICE static void signal([[maybe_unused]] int index) {
    compiler_fence();
    TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_signal_var(at(index), 0));
  }

  /// A wave that joins after the phase completes misses the wake-up, so each waiter joins and
  /// then counts as an arrival.
  TDM_DEVICE static void signal_and_wait(int index) {
    TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_join(at(index)));
    signal(index);
    TDM_DETAIL_ON_GFX1250(__builtin_amdgcn_s_barrier_wait(1));
    compiler_fence();
  }
};

}  // namespace tdm::arch::detail::inline for_gfx1250
