// Four sums: the unit in which a tile is reduced across workgroups and written out.
#pragma once

#include "tdm/config.hpp"

namespace tdm {

/// Four f32 sums, which move in one access of 16 bytes.
struct alignas(16) quad {
  float at[4];

  TDM_HOST_DEVICE quad& operator+=(const quad& more) {
    TDM_UNROLL
    for (int i = 0; i < 4; ++i) at[i] += more.at[i];
    return *this;
  }
};

/// The row of a quad, and the first of its four neighbouring columns.
struct quad_place {
  int row;
  int column;
};

}  // namespace tdm
