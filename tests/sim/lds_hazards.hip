// Faults between transfers and the waves that use their tiles.
#include "pipeline/pipeline.hpp"
#include "tdm/issue.hpp"
#include "tests/sim/hazards.hpp"

namespace {

using namespace tdm;

struct slots {
  row::buffer at[12];
};

TDM_DEVICE row::buffer& slot(int index = 0) { return shared<slots>().at[index]; }

TDM_KERNEL void read_before_wait(bool mended, int* memory) {
  rows_of(memory).async_load(slot());
  if (mended) wait_transfers();
  result(memory) = slot()(0, lane_id());
}

/// A takes four transfers and B two, so A has landed when two are left.
TDM_KERNEL void wait_too_shallow(bool mended, int* memory) {
  using a = window<int, tile<32, 32>, gather<32>>;
  using b = window<int, tile<32, 32>, gather<16>>;
  static_assert(a::transfers == 4 && b::transfers == 2);
  struct storage {
    a::buffer of_a, of_b;
  };
  auto& lds = shared<storage>();
  a({memory, {32, 32}}, {reinterpret_cast<std::uint32_t*>(memory), 32}, {}).async_load(lds.of_a);
  b({memory, {32, 32}}, {reinterpret_cast<std::uint16_t*>(memory), 32}, {}).async_load(lds.of_b);
  mended ? wait_transfers<b::transfers>() : wait_transfers<a::transfers>();
  result(memory) = lds.of_a(31, lane_id());
}

TDM_KERNEL void missing_barrier(bool mended, int* memory) {
  if (wave_id() == 0) {
    rows_of(memory).async_load(slot());
    wait_transfers();
  }
  if (mended) sync_workgroup();
  result(memory) = slot()(0, lane_id());
}

/// Six tiles, loaded two ahead. Each has a barrier that says it has landed, so only the readers'
/// word is missing.
template <int Slots>
TDM_KERNEL void refilled_early(bool mended, int* memory) {
  struct storage {
    row::buffer tiles[Slots];
    barrier landed[6];
  };
  auto& lds = shared<storage>();
  if (thread_id() < 6) lds.landed[thread_id()].init(1);
  sync_workgroup();
  int sum = 0;
  for (int step = -2; step < 6; ++step) {
    if (const int next = step + 2; wave_id() == 0 && next < 6)
      rows_of(memory, next).async_load(lds.tiles[next % Slots], lds.landed[next]);
    if (step < 0) continue;
    lds.landed[step].wait(0);
    sum += lds.tiles[step % Slots](0, lane_id());
    mended ? sync_workgroup() : fence_lds();
  }
  result(memory) = sum;
}

TDM_KERNEL void refilled_without_fence(bool mended, int* memory) {
  slot()(0, lane_id()) = 1;
  if (mended) fence_lds();
  rows_of(memory).async_load(slot());
}

TDM_KERNEL void overwritten_while_stored(bool mended, int* memory) {
  slot()(0, lane_id()) = 1;
  fence_lds();
  rows_of(memory).async_store(slot());
  if (mended) wait_stores();
  slot()(0, lane_id()) = 2;
}

TDM_KERNEL void stored_before_written(bool mended, int* memory) {
  slot()(0, lane_id()) = 1;
  if (mended) fence_lds();
  rows_of(memory).async_store(slot());
}

TDM_KERNEL void overlapping_transfers(bool mended, int* memory) {
  rows_of(memory, 0).async_load(slot());
  if (mended) wait_transfers();
  rows_of(memory, 1).async_load(slot());
}

TDM_KERNEL void two_writers(bool mended, int* /*memory*/) {
  slot(mended ? wave_id() : 0)(0, lane_id()) = thread_id();
}

TDM_KERNEL void unwritten(bool mended, int* memory) {
  rows_of(memory).async_load(slot());
  wait_transfers();
  result(memory) = slot(mended ? 0 : 1)(0, lane_id());
}

TDM_KERNEL void too_many_outstanding(bool mended, int* memory) {
  for (int i = 0; i < 12; ++i) {
    mended ? rows_of(memory).async_load(slot(i))
           : rows_of(memory).async_load_with_room_if(true, slot(i));
  }
}

TDM_KERNEL void swapped_gather_bits(bool mended, int* memory) {
  descriptor words = rows_of(memory).make_descriptor({0});
  if (!mended) words.words[0] = 0x40000001;
  async_load(words);
}

TDM_KERNEL void past_the_lds(bool mended, int* /*memory*/) {
  (&shared<int>())[(mended ? 0 : 4096) + lane_id()] = 1;
}

TDM_KERNEL void transfer_past_the_lds(bool mended, int* memory) {
  async_load(rows_of(memory).make_descriptor({mended ? 16256U : 16260U}));
}

TDM_KERNEL void wrong_wave_count(bool /*mended*/, int* memory) {
  using two_waves = pipeline::ring<pipeline::operands<row>, pipeline::waves<2>>;
  two_waves(shared<two_waves::storage>(), rows_of(memory).along<0>())
      .run(3, [](const row::buffer& /*tile*/) {});
}

TDM_KERNEL void unknown_instruction(bool mended, int* /*memory*/) {
  if (!mended) asm volatile("s_sethalt 1");
}

/// The memory holds zeros, and LDS poison until the load has landed.
TDM_KERNEL void bytes_land_at_the_wait(bool mended, int* memory) {
  rows_of(memory).async_load(slot());
  if (mended) wait_transfers();
  if (slot()(0, lane_id()) != 0) __builtin_trap();
}

}  // namespace

hazard_list lds_hazards() {
  return {
      {"read-before-wait", launching(read_before_wait)},
      {"wait-too-shallow", launching(wait_too_shallow)},
      {"missing-barrier", launching(missing_barrier, 2)},
      {"refilled-while-read", launching(refilled_early<3>, 2)},
      {"refilled-while-read.spare-slot", launching(refilled_early<4>, 2)},
      {"refilled-while-read.no-fence", launching(refilled_without_fence)},
      {"overwritten-while-stored", launching(overwritten_while_stored)},
      {"stored-before-written", launching(stored_before_written)},
      {"overlapping-transfers", launching(overlapping_transfers)},
      {"lds-race", launching(two_writers, 2)},
      {"unwritten-lds", launching(unwritten)},
      {"outstanding-transfers", launching(too_many_outstanding)},
      {"gather-bits-swapped", launching(swapped_gather_bits)},
      {"lds-out-of-bounds", launching(past_the_lds)},
      {"lds-range", launching(transfer_past_the_lds)},
      {"trap.wave-count", [](bool mended) { launching(wrong_wave_count, mended ? 2 : 3)(mended); }},
      {"trap.not-landed", launching(bytes_land_at_the_wait)},
      {"unsupported", launching(unknown_instruction)}};
}
