// Wrong numbers: NaNs, unwritten values, failed assertions and indices outside a tile.
#define TDM_CHECKED 1

#include "tests/sim/hazards.hpp"

#include <cmath>

#include "pipeline/pipeline.hpp"
#include "tdm/debug.hpp"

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
          {"nan-stored.unwritten", launching(unwritten_is_stored)},
          {"assertion", launching(failed_assertion)},
          {"assertion.past-the-tile", on_matrices(past_the_last_row)},
          {"overwritten-while-stored.in-a-ring", on_matrices(store_from_a_slot)}};
}
