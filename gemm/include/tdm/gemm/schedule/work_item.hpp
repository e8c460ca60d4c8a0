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
  int k_end;    ///< A multiple of the depth too, or K itself.
  // For multicast: this workgroup's rank in its cluster, and the masks of those that load the same
  // tile of A, and of B.
  int rank = 0;
  unsigned sharing_a = 0;
  unsigned sharing_b = 0;
  // From a `routing_schedule`: the row of A, and of C, for each of the `rows.count`.
  const int* rows_of_a = nullptr;
  const int* rows_of_c = nullptr;
};

/// Where a plan's splits start. The first few are one unit longer than the others.
class k_splits {
 public:
  explicit k_splits(const plan& p)
      : k_(static_cast<int>(p.problem.k)),
        unit_(p.k_unit),
        units_each_(integer::ceil_div(k_, unit_) / p.splits),
        longer_(integer::ceil_div(k_, unit_) % p.splits) {}

  /// For the split after the last, it is K.
  [[nodiscard]] TDM_HOST_DEVICE int begin(int split) const {
    return integer::min((split * units_each_ + integer::min(split, longer_)) * unit_, k_);
  }

 private:
  int k_, unit_, units_each_, longer_;
};

/// The base of a schedule that finds its work in device memory, after the previous kernel has
/// ended. Its `count()` is only an upper bound, and on the device `items()` is the true one. On the
/// host it has `before_launch(call)`. Its items list their rows, for inputs that gather them.
struct routing_base {};

template <class Schedule>
concept routing_schedule = std::derived_from<Schedule, routing_base>;

template <class Schedule>
TDM_HOST_DEVICE constexpr bool has_device_members_of_schedule() {
  constexpr bool counts_items = requires(const Schedule& schedule) {
    { schedule.items() } -> std::convertible_to<int>;
  };
  // Without the base, `items` would never be called.
  return counts_items == routing_schedule<Schedule>&&
           requires(const Schedule& schedule)
  {
    {schedule.item(0, 0)}->std::same_as<work_item>;
  };
}

/// Decides which work a workgroup takes next. It is made on the host, and has
///
/// - `count()`: how many items there are for clusters, or without them for workgroups;
/// - `item(index, rank)`, on the device: the work of one workgroup of a cluster;
/// - `persistent`: whether a workgroup goes on to further items;
/// - `cluster_size`: the workgroups that share loads by multicast, as in a `kernel_object`.
template <class Schedule>
concept schedule_type =
    std::constructible_from<Schedule, const call&> &&
    requires(const Schedule& schedule) {
      { schedule.count() } -> std::convertible_to<int>;
      { Schedule::persistent } -> std::convertible_to<bool>;
      { Schedule::cluster_size } -> std::convertible_to<int>;
    } && has_device_members_of_schedule<Schedule>() &&
    (!routing_schedule<Schedule> ||
     requires(const Schedule& schedule, const call& what) { schedule.before_launch(what); });

}  // namespace tdm::gemm
