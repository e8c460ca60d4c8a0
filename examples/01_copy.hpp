// A double-buffered copy: the next tile loads while this one is stored.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

// NOLINTBEGIN(misc-definitions-in-headers): the benchmark times this same kernel
using view = tdm::window<float, tdm::tile<16, 256>>;
using ring = tdm::pipeline::ring<tdm::pipeline::operands<view>, tdm::pipeline::stages<2>>;

TDM_KERNEL void copy(TDM_ARGUMENT view::argument in, TDM_ARGUMENT view::argument out, int steps) {
  const view::position first{16 * steps * tdm::workgroup_id().x, 0};
  ring pipe{tdm::shared<ring::storage>(), view{in, first}.along<0>()};
  pipe.run(steps, [&](const view::buffer& tile, int step) {
    view{out, {first[0] + 16 * step, 0}}.async_store(tile);
    tdm::wait_stores();  // The ring refills this slot next.
  });
}
// NOLINTEND(misc-definitions-in-headers)
