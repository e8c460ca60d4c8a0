// Wrong numbers: NaNs, unwritten values, failed assertions and indices outside a tile.
#define TDM_CHECKED 1

#include "tests/sim/hazards.hpp"

#include <cmath>

#include "pipeline/pipeline.hpp"
#include "tdm/debug.hpp"
#include "tests/sim/early_fragment.hpp"

namespace {

using namespace tdm;

using matrix = window<bf16, tile<16, 32>, padding_auto>;
using products = pipeline::ring<pipeline::operands<matrix, matrix>, pipeline::stages<3>>;

/// The memory is all ones, but for a NaN at row 21, column 9, and one at row 3, column 2.
auto on_matrices(void (*kernel)(bool mended, const bf16* in, bf16* out)) {
  return [=](bool mended) {
    std::vector<bf16> values(1024, bf16(1.0F));
    values[21 * 32 + 9] = values[3 * 32 + 2] = bf16(NAN);
    const device_array in(values);
    const device_array<bf16> out(256);
    launch(kernel, {1, 1, sizeof(products::storage)}, mended, in.data(), out.data());
    synchronize();
  };
}

TDM_KERNEL void nan_in_a_product(bool mended, const bf16* in, bf16* out) {
  const matrix ones({in + 128, {16, 32}, {0}});
  products pipe{shared<products::storage>(), ones.along<0>(0), matrix({in, {32, 32}}).along<0>()};
  fragment<float, 16, 16> sums{};
  pipe.run(2, [&](const matrix::buffer& a, const matrix::buffer& b) { mma(sums, a, b); });
  // The NaN of the first step is never stored.
  sums = mask(sums, [&](int, int column) { return column != 3 && (column != 5 || !mended); });
  store(tensor{out, {16, 16}}, convert<bf16>(sums * 2));
}

/// A softmax whose scores are all masked.
TDM_KERNEL void nan_from_infinities(bool mended, const bf16* in, bf16* out) {
  const float score = float(in[lane_id()]) > 5 ? 0 : -INFINITY;
  const float peak = wave_max(mended ? tdm::max(score, -1e30F) : score);
  const float difference = score - peak;
  using rows = window<bf16, tile<1, 32>>;
  auto& result = shared<rows::buffer>();
  result(0, lane_id()) = convert<bf16>(shuffle_xor(exp2(difference), 1));
  fence_lds();
  rows({out, {1, 32}}).async_store(result);
  wait_stores();
}

TDM_KERNEL void nan_from_fresh_memory(bool mended, const bf16* in, bf16* out) {
  out[lane_id()] = convert<bf16>(float((mended ? in : out + 64)[lane_id()]) + 1);
}

/// The mended twin copies what it has set to the very bits of fresh memory.
TDM_KERNEL void fresh_memory_is_copied(bool mended, const bf16* /*in*/, bf16* out) {
  using rows = window<bf16, tile<1, 32>>;
  if (mended || lane_id() != 5) out[lane_id()] = __builtin_bit_cast(bf16, std::uint16_t{0xffff});
  fence_device();
  auto& tile = shared<rows::buffer>();
  rows({out, {1, 32}}).async_load(tile);
  wait_transfers<0>();
  rows({out + 64, {1, 32}}).async_store(tile);
  wait_stores();
}

TDM_KERNEL void fresh_bytes_are_copied(bool mended, const bf16* /*in*/, bf16* out) {
  auto* const bytes = reinterpret_cast<volatile std::uint8_t*>(out);
  if (mended || lane_id() != 5) bytes[lane_id()] = 0xff;
  bytes[64 + lane_id()] = bytes[lane_id()];
}

/// The NaN at row 3, column 2 goes through LDS. The mended twin overwrites it there, with a
/// constant of the same bits.
TDM_KERNEL void nan_in_8_bits(bool mended, const bf16* in, bf16* out) {
  using rows = window<fp8_e4m3, tile<16, 16>>;
  const auto narrow = convert<fp8_e4m3>(convert<float>(load<16, 16>(tensor{in, {16, 16}, {32}})));
  auto& tile = shared<rows::buffer>();
  store(tile, narrow);
  sync_workgroup();
  if (mended && lane_id() == 0) tile(3, 2) = __builtin_bit_cast(fp8_e4m3, std::uint8_t{0x7f});
  fence_lds();
  rows({reinterpret_cast<fp8_e4m3*>(out), {16, 16}}).async_store(tile);
  wait_stores();
}

/// Without saturation, the chip's own conversion makes a NaN of anything above 464.
TDM_KERNEL void too_large_for_8_bits(bool mended, const bf16* in, bf16* out) {
  const float value = float(in[lane_id()]) * (mended || lane_id() != 9 ? 448 : 500);
  reinterpret_cast<std::uint8_t*>(out)[lane_id()] =
      __builtin_amdgcn_cvt_pk_fp8_f32(1, value, 0, false) >> 8;
}

/// The mended twin stores -1, which has the bits of fresh memory and of a NaN.
TDM_KERNEL void unwritten_is_stored(bool mended, int* memory) {
  auto& tile = shared<row::buffer>();
  if (mended || lane_id() != 7) tile(0, lane_id()) = memory[lane_id()] - 1;
  sync_workgroup();
  result(memory) = tile(0, 31 - lane_id());
}

TDM_KERNEL void failed_assertion(bool mended, int* memory) {
  const int value = memory[lane_id()] + lane_id();
  TDM_ASSERT(value >= 0);
  TDM_ASSERT(value < (mended ? 32 : 20), "the value is %d, and half of it %.1f", value,
             0.5 * value);
}

/// Row 16 of the first operand would be row 0 of the second.
TDM_KERNEL void past_the_last_row(bool mended, const bf16* in, bf16* out) {
  const matrix from({in, {32, 32}});
  products pipe{shared<products::storage>(), from.along<0>(), from.along<0>()};
  pipe.run(1, [&](const matrix::buffer& a, const matrix::buffer& /*b*/) {
    out[lane_id()] = a(lane_id() / 2 + (mended ? 0 : 1), 0);
  });
}

/// The body's store is still reading the slot when the ring refills it.
TDM_KERNEL void store_from_a_slot(bool mended, const bf16* in, bf16* out) {
  const matrix from({in, {32, 32}});
  products pipe{shared<products::storage>(), from.along<0>(0), from.along<0>(0)};
  pipe.run(5, [&](const matrix::buffer& /*a*/, const matrix::buffer& b, int step) {
    if (step == 1) matrix({out, {8, 32}}).async_store(b);
    if (mended) wait_stores();
  });
}

}  // namespace

hazard_list value_hazards() {
  return {{"nan-stored", on_matrices(nan_in_a_product)},
          {"nan-stored.made", on_matrices(nan_from_infinities)},
          {"nan-stored.fresh", on_matrices(nan_from_fresh_memory)},
          {"nan-stored.copied", on_matrices(fresh_memory_is_copied)},
          {"nan-stored.copied-bytes", on_matrices(fresh_bytes_are_copied)},
          {"nan-stored.fp8", on_matrices(nan_in_8_bits)},
          {"nan-stored.overflow", on_matrices(too_large_for_8_bits)},
          {"nan-stored.unwritten", launching(unwritten_is_stored)},
          {"assertion", launching(failed_assertion)},
          {"assertion.past-the-tile", on_matrices(past_the_last_row)},
          // Only a checked build keeps a conversion on its side of a wait.
          {"group-mma-unfinished.converted-before-wait",
           launching(early_fragment<loop_fault::made_before_wait, true>, 4)},
          {"group-mma-unfinished.converted-for-next-turn",
           launching(early_fragment<loop_fault::made_for_next_turn, true>, 4)},
          {"overwritten-while-stored.in-a-ring", on_matrices(store_from_a_slot)}};
}
