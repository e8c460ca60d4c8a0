// The Hopper instructions under windows, barriers and pipelines.
#pragma once

#include "tdm/arch/traits.hpp"
#include "tdm/config.hpp"

// A message would need a call to printf, around which ptxas serialises every wgmma.
#define TDM_DETAIL_TRAP(message) ::tdm::arch::detail::trap()

namespace tdm::arch::detail::inline for_hopper {

/// Registers that an instruction takes together.
template <class T, int N>
struct vector {
  T at[N];

  TDM_DEVICE T& operator[](int i) { return at[i]; }
  TDM_DEVICE const T& operator[](int i) const { return at[i]; }
};

inline constexpr unsigned all_lanes = 0xffffffff;

/// Keeps a branch from being turned into selects, or merged with one that has another tag.
template <int Tag>
TDM_DEVICE void keep_branch() {
  asm volatile("" ::"n"(Tag));
}

/// The compiler's scheduler moves nothing across this. ptxas has no such hint, but it does not look
/// past a branch. So give a condition that is always false, though the compiler cannot know that.
TDM_DEVICE void split_schedule(bool never) {
  if (never) asm volatile("nanosleep.u32 1;" ::: "memory");
}

/// `brkpt` gives the same machine instruction as `trap`. But in a kernel with a `trap` in more than
/// one role, ptxas leaves the registers of `take_registers` unused, and spills. The loop is never
/// taken: it tells ptxas that nothing follows.
[[noreturn]] TDM_DEVICE void trap() {
  asm volatile("{ stop: brkpt; bra stop; }");
  __builtin_unreachable();
}

/// The value is computed here, and not again wherever it is used.
TDM_DEVICE void compute_here(int& value) { asm volatile("" : "+r"(value)); }

template <class T>
TDM_DEVICE void compute_here(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}

TDM_DEVICE void compute_here(float& value) { asm volatile("" : "+f"(value)); }

/// A warp's lanes may part and meet at any time, so there is nothing to test.
TDM_DEVICE bool whole_wave_is_active() { return true; }

/// A bit for each lane in which the condition holds.
TDM_DEVICE unsigned ballot(bool condition) { return __ballot_sync(all_lanes, condition); }

TDM_DEVICE int shuffle(int value, int lane) { return __shfl_sync(all_lanes, value, lane); }
TDM_DEVICE int read_lane(int value, int lane) { return __shfl_sync(all_lanes, value, lane); }
TDM_DEVICE int uniform(int value) { return read_lane(value, 0); }
TDM_DEVICE unsigned in_scalar_register(unsigned value) { return value; }
TDM_DEVICE int shuffle_xor(int value, int mask) { return __shfl_xor_sync(all_lanes, value, mask); }

/// Warps are formed in this order, whatever the shape of the block.
TDM_DEVICE int thread_id() {
  return static_cast<int>(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

/// ptxas takes the result of a reduction to be uniform. A shuffle would serve too, but it waits for
/// the whole warp, and so hangs in code that only some lanes run.
TDM_DEVICE int wave_id() {
  unsigned wave;
  asm("{ .reg .b32 lanes; activemask.b32 lanes; redux.sync.min.u32 %0, %1, lanes; }"
      : "=r"(wave)
      : "r"(thread_id() >> 5));
  __builtin_assume(wave < 32);
  return static_cast<int>(wave);
}

TDM_DEVICE int workgroup_threads() {
  return static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
}

/// Tells the optimiser that the block is one row of so many threads.
template <int Threads>
TDM_DEVICE void assume_row_of_threads() {
  __builtin_assume(threadIdx.y == 0);
  __builtin_assume(threadIdx.z == 0);
  __builtin_assume(blockDim.x * blockDim.y * blockDim.z == Threads);
}

/// Hopper's arguments are in constant memory when the kernel starts.
template <std::size_t Bytes>
TDM_DEVICE void fetch_arguments() {}

/// ptxas does not see `compute_here`, and may still put a value off, but not past a shuffle.
TDM_DEVICE std::uint32_t pinned(std::uint32_t value) {
  return static_cast<std::uint32_t>(shuffle_xor(static_cast<int>(value), 0));
}

template <class Triple>
TDM_DEVICE int along(const Triple& triple, int axis) {
  return static_cast<int>(axis == 0 ? triple.x : axis == 1 ? triple.y : triple.z);
}

TDM_DEVICE int workgroup_id(int axis) { return along(uint3(blockIdx), axis); }
TDM_DEVICE int grid_size(int axis) { return along(dim3(gridDim), axis); }
TDM_DEVICE int cluster_position(int axis) { return along(__clusterRelativeBlockIdx(), axis); }
TDM_DEVICE int cluster_size(int axis) { return along(__clusterDim(), axis); }

/// True in one lane of a converged warp, the same one every time.
TDM_DEVICE bool elected() {
  int chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(chosen));
  return chosen != 0;
}

TDM_DEVICE void* dynamic_lds() {
  extern __shared__ __align__(1024) unsigned char tdm_dynamic_lds[];
  return tdm_dynamic_lds;
}

TDM_DEVICE std::uint32_t lds_offset(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// How much dynamic shared memory the launch gave.
TDM_DEVICE unsigned dynamic_lds_bytes() {
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

/// No tool reads the size from Hopper's code.
template <std::size_t Bytes>
TDM_DEVICE void record_lds_use() {}

TDM_DEVICE bool is_in_lds(const void* pointer) { return __isShared(pointer) != 0; }

/// Static shared memory ends at 48 KiB.
inline constexpr bool kernel_lds_is_dynamic = true;

/// The LDS of a kernel object. Its address stays in a register, instead of being read from a slow
/// special register at every use.
template <class T>
TDM_DEVICE T& kernel_lds() {
  return *static_cast<T*>(__cvta_shared_to_generic(
      static_cast<std::uint32_t>(uniform(static_cast<int>(lds_offset(dynamic_lds()))))));
}

/// The same place in the shared memory of another block of the cluster.
TDM_DEVICE std::uint32_t peer_offset(const void* pointer, int rank) {
  std::uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(lds_offset(pointer)), "r"(rank));
  return remote;
}

/// TMA and wgmma reach shared memory by another path than loads and stores. This orders the two.
TDM_DEVICE void fence_lds_for_transfers() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
}

TDM_DEVICE void workgroup_barrier() { __syncthreads(); }

/// A barrier for waves 0 up to `Waves`.
template <int Waves>
TDM_DEVICE void sync_first_waves() {
  asm volatile("bar.sync 1, %0;" ::"n"(Waves * wave_size) : "memory");
}

TDM_DEVICE void sync_workgroup() {
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
}

/// Lowers each thread's registers to `Count`, and leaves the rest to the block's other warps.
template <int Count>
TDM_DEVICE void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Waits until the block has enough spare registers, and raises each thread's to `Count`.
template <int Count>
TDM_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Publishes freshly initialised barriers to the cluster, without blocking.
TDM_DEVICE void cluster_announce() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}

TDM_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Returns when every workgroup of the cluster has initialised its barriers.
TDM_DEVICE void share_barriers_with_cluster() {
  cluster_announce();
  cluster_wait();
}

TDM_DEVICE void sync_cluster() {
  asm volatile("fence.proxy.async; barrier.cluster.arrive;" ::: "memory");
  cluster_wait();
}

/// The next kernel of the stream may start, if it was launched to overlap this one.
TDM_DEVICE void release_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }

/// Waits until the kernel that this one overlaps has ended, and its stores are visible.
TDM_DEVICE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

TDM_DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int Pending>
TDM_DEVICE void wait_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
  __syncwarp();
}

TDM_DEVICE void finish_stores() {
  asm volatile("cp.async.bulk.wait_group 0; fence.proxy.async;" ::: "memory");
  __syncwarp();
}

// --- Barriers in shared memory ---

TDM_DEVICE void barrier_init(std::uint64_t& cell, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(lds_offset(&cell)), "r"(arrivals)
               : "memory");
}

/// Makes the barriers that this thread has initialised known to transfers.
TDM_DEVICE void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// One arrival by each lane that calls this.
TDM_DEVICE void barrier_arrive_each(std::uint64_t& cell) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(lds_offset(&cell)) : "memory");
}

TDM_DEVICE void barrier_arrive(std::uint64_t& cell) {
  __syncwarp();
  if (elected()) barrier_arrive_each(cell);
}

/// One arrival for the whole warp, on the same barrier in each block of a mask of peers.
TDM_DEVICE void barrier_arrive_at_peers(std::uint64_t& cell, unsigned peers) {
  const int rank = thread_id() % wave_size;
  __syncwarp();
  if (((peers >> rank) & 1) == 0) return;
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(peer_offset(&cell, rank))
               : "memory");
}

/// One arrival by the calling lane. The phase then also waits for `bytes` to be delivered.
TDM_DEVICE void barrier_arrive_expecting(std::uint64_t& cell, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(lds_offset(&cell)),
               "r"(bytes)
               : "memory");
}

TDM_DEVICE void barrier_wait(std::uint64_t& cell, int parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "  @!done bra again; }" ::"r"(lds_offset(&cell)),
      "r"(parity)
      : "memory");
}

/// The two halves of a barrier of the whole block. `bar.sync` has none, so they use the cell.
TDM_DEVICE void arrive_workgroup(std::uint64_t& cell) {
  fence_lds_for_transfers();
  barrier_arrive(cell);
}
TDM_DEVICE void wait_workgroup(std::uint64_t& cell, int parity) { barrier_wait(cell, parity); }

/// 16 bytes in a block of the cluster, and the barrier there that counts them.
struct peer_route {
  std::uint32_t place, cell;
};

TDM_DEVICE peer_route route_to_peer(void* place, std::uint64_t& cell, int rank, bool own) {
  return {own ? lds_offset(place) : peer_offset(place, rank), peer_offset(&cell, rank)};
}

/// Into the caller's `own` block it is an ordinary store, which is faster and is not counted.
TDM_DEVICE void send_to_peer(peer_route to, const float (&values)[4], bool own) {
  asm volatile(
      "{ .reg .pred own; setp.ne.b32 own, %6, 0;"
      "@own st.shared.v4.f32 [%0], {%1, %2, %3, %4};"
      "@!own st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], "
      "{%1, %2, %3, %4}, [%5]; }" ::"r"(to.place),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(to.cell), "r"(int{own})
      : "memory");
}

// Only a chip that `counts_transfers` has these.
template <class Owner, int Count>
struct named_barrier_set;
template <int Pending>
TDM_DEVICE void wait_transfers() {
  static_assert(Pending < 0,
                "tdm::wait_transfers: Hopper has no transfer counter; give async_load a "
                "tdm::barrier, and use tdm::wait_stores for stores");
}

}  // namespace tdm::arch::detail::inline for_hopper
