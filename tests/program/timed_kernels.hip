// Kernels whose time follows from the model's parameters by hand. test_estimate.py names each
// launch.
#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"
#include "tdm/tdm.hpp"

namespace {

using namespace tdm;

TDM_KERNEL void nothing() {}

TDM_KERNEL void dependent_additions() {
  asm volatile(".rept 1000\n v_add_f32 v1, v1, v1\n .endr" ::: "v1");
}

TDM_KERNEL void independent_additions() {
  asm volatile(".rept 1000\n v_add_f32 v2, v1, v1\n .endr" ::: "v1", "v2");
}

TDM_KERNEL void products() {
  asm volatile(".rept 1000\n v_wmma_f32_16x16x32_bf16 v[0:7], v[8:15], v[8:15], v[0:7]\n .endr" ::
                   : "v0", "v15");
}

/// Lanes lie `Pitch` bytes apart.
template <int Pitch>
TDM_KERNEL void lds_reads() {
  asm volatile(
      ".rept 1000\n ds_load_b128 v[4:7], %0\n .endr\n s_wait_dscnt 0" ::"v"(lane_id() * Pitch)
      : "v4", "v5", "v6", "v7");
}

using view = window<float, tile<1, 64>>;
template <int Stages, class Completion>
using ring = pipeline::ring<pipeline::operands<view>, pipeline::stages<Stages>, pipeline::waves<2>,
                            pipeline::producer_waves<1>, Completion>;

template <class Ring>
TDM_KERNEL void waiting(TDM_ARGUMENT view::argument in, float* out) {
  Ring pipe{shared<typename Ring::storage>(), view{in, {0, 0}}.along<0>()};
  float sum = 0;
  pipe.run(100, [&](const view::buffer& tile, int /*step*/) { sum += tile(0, lane_id()); });
  if (pipe.is_consumer()) out[lane_id()] = sum;
}

template <class Ring>
void launch_ring(const view::argument& in, float* out) {
  launch(waiting<Ring>, {1, 2, sizeof(typename Ring::storage)}, in, out);
}

}  // namespace

int main() {
  const device_array in(std::vector<float>(100 * 64, 1));
  const device_array<float> out(32);
  const view::argument rows = view::bind({in.data(), {100, 64}});
  launch(nothing, {1});
  launch(dependent_additions, {1});
  launch(independent_additions, {1});
  launch(products, {1});
  launch(products, {1, 8});
  launch(lds_reads<16>, {1, 1, 8192});
  launch(lds_reads<256>, {1, 1, 8192});
  launch_ring<ring<3, pipeline::tensor_counter>>(rows, out.data());
  launch_ring<ring<3, pipeline::named_barriers>>(rows, out.data());
  launch_ring<ring<3, pipeline::lds_barriers>>(rows, out.data());
  launch_ring<ring<5, pipeline::tensor_counter>>(rows, out.data());
  return out.to_host() == std::vector<float>(32, 100) ? 0 : 1;
}
