// A loop that makes the fragment for a `group_mma` while the last product may still read it.
#pragma once

#include "tdm/math.hpp"
#include "tests/sim/hazards.hpp"

enum class loop_fault : std::uint8_t {
  no_wait,
  shallow_wait,
  made_before_wait,
  made_for_next_turn
};

/// Each turn multiplies a new fragment, which is converted from f32 or else loaded from LDS. The
/// mended twin waits before it makes that fragment.
template <loop_fault Fault, bool Converted>
TDM_KERNEL TDM_THREADS(128) void early_fragment(bool mended, int* memory) {
  using namespace tdm;
  using enum loop_fault;
  using tiles = window<bf16, tile<64, 32>>;
  tiles::buffer& all = shared<tiles::buffer>();
  const auto numbered = [](int number) TDM_INLINE {
    return convert<bf16>(generate<fragment<float, 16, 32>>(
        [&](int row, int column) { return static_cast<float>(number + row + column); }));
  };
  store(subtile<16, 32>(all, wave_id()), numbered(wave_id()));
  sync_workgroup();
  const auto fragment_of = [&](int turn) TDM_INLINE {
    return Converted ? numbered(turn) : load(subtile<16, 32>(all, turn % 4));
  };

  fragment<float, 16, 16> sums{};
  auto a = fragment_of(0);
  // The compiler does not know that the memory holds zeros, and so cannot unroll the loop.
  for (int turn = 0; turn < 3 + memory[0]; ++turn) {
    if (Fault != made_for_next_turn) {
      if (mended) group_wait(sums);
      a = fragment_of(turn);
    }
    if (Fault == made_before_wait) group_wait(sums);
    group_mma(sums, a, subtile<16, 32>(all, 0));
    if (Fault == shallow_wait) group_wait<1>(sums);
    if (Fault == made_for_next_turn) {
      if (mended) group_wait(sums);
      a = fragment_of(turn + 1);
      group_wait(sums);
    }
  }
  group_wait(sums);
  result(memory) = static_cast<int>(sums.get(0, 0));
}
