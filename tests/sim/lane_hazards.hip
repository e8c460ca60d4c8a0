// Calls of the library that need a whole wave, or a whole group of four waves.
#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"
#include "tests/sim/early_fragment.hpp"
#include "tests/sim/hazards.hpp"

namespace {

using namespace tdm;

TDM_KERNEL void wave_max_in_a_branch(bool mended, int* memory) {
  if (mended || lane_id() < 8) result(memory) = wave_max(memory[lane_id()] - 3);
}

/// Only the last round lacks lanes.
TDM_KERNEL void wave_sum_in_a_loop(bool mended, int* memory) {
  int total = 0;
  for (int i = lane_id(); i < (mended ? 96 : 70); i += wave_size) total += wave_sum(i);
  result(memory) = total;
}

TDM_KERNEL void row_min_after_a_return(bool mended, int* memory) {
  if (!mended && lane_id() >= 16) return;
  fragment<int, 16, 16> values{};
  values.set(0, 0, memory[lane_id()]);
  result(memory) = row_min(values).get(0, 0);
}

TDM_KERNEL void product_in_a_branch(bool mended, int* memory) {
  fragment<float, 16, 16> sums{};
  fragment<bf16, 16, 32> operand{};
  operand.set_word(0, 0, memory[lane_id()]);
  if (mended || lane_id() != 31) mma(sums, operand, operand);
  result(memory) = static_cast<int>(sums.get(0, 0));
}

TDM_KERNEL void shuffle_in_a_branch(bool mended, int* memory) {
  if (mended || lane_id() % 2 == 0) result(memory) = shuffle(memory[lane_id()], memory[32] + 1);
}

TDM_KERNEL void store_in_a_branch(bool mended, int* memory) {
  auto& tile = shared<window<int, tdm::tile<16, 16>>::buffer>();
  fragment<int, 16, 16> values{};
  values.set(0, 0, memory[lane_id()]);
  if (mended || lane_id() == 0) store(tile, values);
}

TDM_KERNEL void step_counts_differ(bool mended, int* memory) {
  using ring = pipeline::ring<pipeline::operands<row>, pipeline::stages<2>>;
  int sum = 0;
  ring{shared<ring::storage>(), rows_of(memory).along<0>()}.run(
      mended ? 2 : 2 + lane_id() / 31, [&](const row::buffer& tile) { sum += tile(0, lane_id()); });
  result(memory) = sum;
}

enum class group_fault : std::uint8_t { two_waves, other_b, other_a, no_wait, late_wait, shallow };

template <group_fault Fault>
TDM_KERNEL void group_product(bool mended, int* memory) {
  using tiles = window<bf16, tile<128, 32>>;
  const auto has = [&](group_fault fault) { return !mended && fault == Fault; };
  tiles::buffer& both = shared<tiles::buffer>();
  if (wave_id() == 0) tiles({reinterpret_cast<bf16*>(memory), {16, 32}}).async_load(both);
  wait_transfers();
  sync_workgroup();
  if (has(group_fault::two_waves) && wave_id() >= 2) return;
  fragment<float, 16, 16> sums{};
  for (int step = 0; step < 3; ++step) {
    group_mma(sums, subtile<64, 32>(both, has(group_fault::other_a) ? wave_id() % 2 : 0),
              subtile<16, 32>(both, has(group_fault::other_b) ? wave_id() : step));
    if (Fault == group_fault::shallow) group_wait<1>(sums);
  }
  if (!has(group_fault::no_wait) && !has(group_fault::late_wait) && !has(group_fault::shallow))
    group_wait(sums);
  result(memory) = static_cast<int>(sums.get(0, 0));
  if (has(group_fault::late_wait)) group_wait(sums);
}

/// The body of `run` leaves its product running. In `run_async` it may, but only for one step.
template <bool Late>
TDM_KERNEL void product_outlives_its_slot(bool mended, int* memory) {
  using tiles = window<bf16, tile<64, 32>>;
  using ring = pipeline::ring<pipeline::operands<tiles>, pipeline::waves<4>>;
  ring pipe{shared<ring::storage>(), tiles({reinterpret_cast<bf16*>(memory), {16, 32}}).along<0>()};
  fragment<float, 16, 16> sums{};
  const auto step = [&](const tiles::buffer& both) {
    group_mma(sums, both, subtile<16, 32>(both, 0));
    if (mended) group_wait<Late ? 1 : 0>(sums);
    group_wait<Late ? 2 : 1>(sums);
  };
  Late ? pipe.run_async(3, step, [&] { group_wait(sums); }) : pipe.run(3, step);
  group_wait(sums);
  result(memory) = static_cast<int>(sums.get(0, 0));
}

/// With two products in flight, a wait for the first does not give the sums of the second.
TDM_KERNEL TDM_THREADS(128) void wrong_sums_under_a_product(bool mended, int* memory) {
  using tiles = window<bf16, tile<32, 32>>;
  tiles::buffer& both = shared<tiles::buffer>();
  if (wave_id() == 0) tiles({reinterpret_cast<bf16*>(memory), {16, 32}}).async_load(both);
  wait_transfers();
  sync_workgroup();
  const auto own = load(both);
  fragment<float, 32, 32> first, second{};
  group_product(first, own, both);
  group_mma_during<1, 4>(second, own, both, [&](int /*part*/) {
    group_wait<1>(first);
    first *= 3;
  });
  if (mended) group_wait(second);
  result(memory) = static_cast<int>(first.get(1, 0) + second.get(1, 0));
  group_wait(second);
}

/// The same when one call makes both products.
TDM_KERNEL TDM_THREADS(128) void second_of_two_products_too_early(bool mended, int* memory) {
  using tiles = window<bf16, tile<32, 32>>;
  tiles::buffer& both = shared<tiles::buffer>();
  if (wave_id() == 0) tiles({reinterpret_cast<bf16*>(memory), {16, 32}}).async_load(both);
  wait_transfers();
  sync_workgroup();
  const auto own = load(both);
  fragment<float, 32, 32> first, second{};
  group_products_during<4>(
      first, own, both, second, own, both, [] {},
      [](auto& columns, int /*part*/) { columns *= 3; });
  if (mended) group_wait(second);
  result(memory) = static_cast<int>(first.get(1, 0) + second.get(1, 0));
  group_wait(second);
}

/// Two calls take turns, so each has finished when its next fragment is made. With a shallower
/// wait, it has not.
TDM_KERNEL TDM_THREADS(128) void two_fragments_take_turns(bool mended, int* memory) {
  using tiles = window<bf16, tile<64, 32>>;
  tiles::buffer& all = shared<tiles::buffer>();
  store(subtile<16, 32>(all, wave_id()), filled<fragment<bf16, 16, 32>>(wave_id()));
  sync_workgroup();
  fragment<float, 16, 16> sums{};
  const auto multiply = [&](int part) TDM_INLINE {
    group_mma(sums, load(subtile<16, 32>(all, part % 4)), subtile<16, 32>(all, 0));
    if (mended) group_wait<1>(sums);
    group_wait<2>(sums);
  };
  for (int turn = 0; turn < 2 + memory[0]; ++turn) {
    multiply(2 * turn);
    multiply(2 * turn + 1);
  }
  group_wait(sums);
  result(memory) = static_cast<int>(sums.get(0, 0));
}

/// A tile outside any ring is written again, by a transfer or by the lanes, before the wait.
template <bool ByTransfer>
TDM_KERNEL TDM_THREADS(128) void tile_written_too_early(bool mended, int* memory) {
  using tiles = window<bf16, tile<64, 32>>;
  tiles::buffer& both = shared<tiles::buffer>();
  const tiles source({reinterpret_cast<bf16*>(memory), {16, 32}});
  if (wave_id() == 0) source.async_load(both);
  wait_transfers();
  sync_workgroup();
  fragment<float, 16, 16> sums{};
  group_mma(sums, both, subtile<16, 32>(both, 1));
  if (mended) group_wait(sums);
  sync_workgroup();
  if (!ByTransfer) store(subtile<16, 32>(both, wave_id()), fragment<bf16, 16, 32>{});
  if (ByTransfer && wave_id() == 0) source.async_load(both);
  wait_transfers();
  group_wait(sums);
  result(memory) = static_cast<int>(sums.get(0, 0));
}

}  // namespace

hazard_list lane_hazards() {
  using enum group_fault;
  return {
      {"trap.wave-max", launching(wave_max_in_a_branch)},
      {"trap.wave-sum", launching(wave_sum_in_a_loop)},
      {"trap.row-min", launching(row_min_after_a_return)},
      {"trap.product", launching(product_in_a_branch)},
      {"trap.shuffle", launching(shuffle_in_a_branch)},
      {"trap.store", launching(store_in_a_branch)},
      {"trap.step-counts", launching(step_counts_differ)},
      {"group-mma-mismatch.two-waves", launching(group_product<two_waves>, 4)},
      {"group-mma-mismatch.b", launching(group_product<other_b>, 4)},
      {"group-mma-mismatch.a", launching(group_product<other_a>, 4)},
      {"group-mma-unfinished", launching(group_product<no_wait>, 4)},
      {"group-mma-unfinished.slot", launching(product_outlives_its_slot<false>, 4)},
      {"group-mma-unfinished.late-slot", launching(product_outlives_its_slot<true>, 4)},
      {"group-mma-unfinished.second", launching(wrong_sums_under_a_product, 4)},
      {"group-mma-unfinished.second-of-two", launching(second_of_two_products_too_early, 4)},
      {"group-mma-unfinished.fragment", launching(early_fragment<loop_fault::no_wait, true>, 4)},
      {"group-mma-unfinished.fragment-shallow",
       launching(early_fragment<loop_fault::shallow_wait, true>, 4)},
      {"group-mma-unfinished.loaded-before-wait",
       launching(early_fragment<loop_fault::made_before_wait, false>, 4)},
      {"group-mma-unfinished.loaded-for-next-turn",
       launching(early_fragment<loop_fault::made_for_next_turn, false>, 4)},
      {"group-mma-unfinished.two-fragments", launching(two_fragments_take_turns, 4)},
      {"group-mma-unfinished.tile-loaded", launching(tile_written_too_early<true>, 4)},
      {"group-mma-unfinished.tile-stored", launching(tile_written_too_early<false>, 4)},
      {"group-mma-unfinished.late", launching(group_product<late_wait>, 4)},
      {"group-mma-unfinished.shallow", launching(group_product<shallow>, 4)}};
}
