// What a schedule hands out: one tile of C, and a stretch of K.
#pragma once

#include <concepts>

#include "tdm/gemm/call.hpp"

namespace tdm::gemm {

/// Neighbouring rows, or columns.
struct extent {
  int first;
  int count;  ///< The plan's `rows` or `columns`. It may reach past the edge of the matrix.
};

/// One workgroup's work between two stores.
struct work_item {
  int batch;
  extent rows;     ///< Of A and C.
  extent columns;  ///< Of C, and so rows of B.
  int split;
  int k_begin;  ///< A multiple of the tile's depth.
  int k_end;    ///< One too, or K itself.
  // For multicast: this workgroup's rank in its cluster, and the masks of those that load the same
  // tile of A, and of B.
  int rank = 0;
  unsigned sharing_a = 0;
  unsigned sharing_b = 0;
};

/// Decides which work a workgroup takes next. It is made on the host, and has
///
/// - `count()`: how many items there are for clusters, or without them for workgroups;
/// - `item(index, rank)`, on the device: the work of one workgroup of a cluster;
/// - `persistent`: whether a workgroup goes on to further items;
/// - `cluster_size`: the workgroups that share loads by multicast, as in a `kernel_object`.
template <class Schedule>
concept schedule_type =
    std::constructible_from<Schedule, const call&> && requires(const Schedule& schedule) {
      { schedule.count() } -> std::convertible_to<int>;
      { Schedule::persistent } -> std::convertible_to<bool>;
      { Schedule::cluster_size } -> std::convertible_to<int>;
      &Schedule::item;
    };

}  // namespace tdm::gemm
