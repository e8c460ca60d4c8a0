// The schedule of the experts' GEMM. A small kernel first sorts the choices by expert, and cuts
// each expert's into tiles of rows. The host never learns how many there are.
#pragma once

#include "tdm/gemm/schedule/work_item.hpp"
#include "tdm/math.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// Reads the ids of a call.
class expert_ids {
 public:
  explicit expert_ids(const call& what)
      : ids_(what.routes->ids),
        experts_(static_cast<int>(what.experts->problem.experts)),
        wide_(what.routes->id_type == index_type::int64) {}

  /// The expert of a choice, or -1 if its id names none.
  [[nodiscard]] TDM_DEVICE int operator[](int choice) const {
    const std::int64_t id = wide_ ? static_cast<const std::int64_t*>(ids_)[choice]
                                  : static_cast<const int*>(ids_)[choice];
    return id >= 0 && id < experts_ ? static_cast<int>(id) : -1;
  }
  [[nodiscard]] TDM_DEVICE int experts() const { return experts_; }

 private:
  const void* ids_;
  int experts_;
  bool wide_;
};

/// Workgroup 0 sorts by counting. The order within an expert, and that of the experts, varies from
/// run to run; no sum depends on either. If the GEMM writes Y itself, further workgroups clear the
/// rows that it will leave out.
class sorting_kernel {
 public:
  static constexpr int waves = 16;
  struct storage {
    int of_expert[max_experts];  ///< First its count of choices, and then where its next one goes.
    int rows, tiles;
  };

  /// A template, so that only a file which calls it compiles the kernel.
  template <class Self = sorting_kernel>
  static void launch(const call& what) {
    const std::int64_t clearing =
        what.experts->combines() ? 0 : integer::ceil_div(what.chosen.problem.m, waves);
    tdm::launch(Self(what),
                {1 + integer::min<std::int64_t>(clearing, what.chosen.device.compute_units / 2 + 1),
                 static_cast<stream_t>(what.stream), what.chosen.overlap});
  }

  TDM_DEVICE void operator()(storage& lds, grid_place place) const {
    if (releases_) release_next_kernel();
    place.index == 0 ? sort(lds) : clear(place.index - 1, place.count - 1);
  }

 private:
  static constexpr int threads = waves * wave_size;

  explicit sorting_kernel(const call& what)
      : ids_(what),
        to_(*what.experts, what.scratch.data),
        choices_(static_cast<int>(what.chosen.problem.m)),
        tile_rows_(what.chosen.tile.m),
        in_row_of_x_(what.experts->problem.x_per_choice ? 1 : what.experts->problem.top_k),
        y_(static_cast<std::uint16_t*>(what.data.c.data)),
        y_pitch_(what.c.pitch[1] * size_of(what.chosen.problem.output) / 2),
        y_columns_(static_cast<int>(what.c.shape[2]) * size_of(what.chosen.problem.output) / 2),
        releases_(what.chosen.overlap != overlap::none) {}

  template <class Body>
  TDM_DEVICE static void shared_out(int count, Body body) {
    TDM_NO_UNROLL
    for (int i = thread_id(); i < count; i += threads) body(i);
    sync_workgroup();
  }

  TDM_DEVICE void sort(storage& lds) const {
    // In decode a thread has one choice at most, and reads its id once.
    const int own = thread_id() < choices_ ? ids_[thread_id()] : -1;
    const auto each_choice = [&](auto body) TDM_INLINE {
      if (own >= 0) body(thread_id(), own);
      // A prompt has many more. A thread reads several ids at once, so that the loads overlap.
      constexpr int together = 8;
      TDM_NO_UNROLL
      for (int left = choices_ - threads - thread_id(); left > 0; left -= together * threads) {
        const int first = choices_ - left;
        int experts[together];
        meta::static_for<together>(
            [&](int i) TDM_INLINE { experts[i] = ids_[first + min(i * threads, left - 1)]; });
        meta::static_for<together>([&](int i) TDM_INLINE {
          if (i * threads < left && experts[i] >= 0) body(first + i * threads, experts[i]);
        });
      }
      sync_workgroup();
    };
    if (thread_id() == 0) lds.rows = lds.tiles = 0;
    shared_out(ids_.experts(), [&](int expert) TDM_INLINE { lds.of_expert[expert] = 0; });
    each_choice([&](int /*choice*/, int expert)
                    TDM_INLINE { atomic_add(&lds.of_expert[expert], 1); });
    shared_out(ids_.experts(), [&](int expert) TDM_INLINE {
      const int count = lds.of_expert[expert];
      if (count == 0) return;
      const int first = lds.of_expert[expert] = atomic_add(&lds.rows, count);
      const int tile_rows = tile_rows_.value();
      row_tile* tile =
          to_.tiles + atomic_add(&lds.tiles, tile_rows_.quotient(count + tile_rows - 1));
      TDM_NO_UNROLL
      for (int done = 0; done < count; done += tile_rows)
        *tile++ = {expert, first + done, min(tile_rows, count - done)};
    });
    if (thread_id() == 0) *to_.tile_count = lds.tiles;
    each_choice([&](int choice, int expert) TDM_INLINE {
      const int place = atomic_add(&lds.of_expert[expert], 1);
      to_.rows_of_x[place] = in_row_of_x_.quotient(choice);
      to_.rows_of_y[place] = choice;
    });
  }

  TDM_DEVICE void clear(int index, int count) const {
    for (int choice = index * waves + wave_id(); choice < choices_; choice += count * waves) {
      if (ids_[choice] >= 0) continue;
      for (int i = lane_id(); i < y_columns_; i += wave_size) y_[choice * y_pitch_ + i] = 0;
    }
  }

  expert_ids ids_;
  sorted_choices to_;
  int choices_;
  integer::fast_divisor tile_rows_, in_row_of_x_;
  // Y is seen in units of 16 bits.
  std::uint16_t* y_;
  std::int64_t y_pitch_;
  int y_columns_;
  bool releases_;
};

/// An item is a tile of one expert's rows, some of its columns, and a split. Its batch is the
/// expert. It goes with inputs that gather, and with `experts_reduce`.
class grouped_schedule : public routing_base {
 public:
  static constexpr bool persistent = true;
  static constexpr int cluster_size = 1;

  explicit grouped_schedule(const call& what)
      : sorted_(require_experts(what), what.scratch.data),
        splits_(what.chosen),
        columns_(what.chosen.columns),
        column_tiles_(integer::ceil_div(what.chosen.problem.n, columns_)),
        in_row_tile_(std::int64_t{column_tiles_.value()} * what.chosen.splits),
        most_(static_cast<int>(what.experts->most_row_tiles()) * in_row_tile_.value()) {}

  [[nodiscard]] int count() const { return most_; }
  template <class Sorter = sorting_kernel>
  void before_launch(const call& what) const {
    Sorter::launch(what);
  }

  [[nodiscard]] TDM_DEVICE int items() const {
    return arch::uniform(*sorted_.tile_count) * in_row_tile_.value();
  }

  [[nodiscard]] TDM_DEVICE work_item item(int number, int /*rank*/) const {
    int split = in_row_tile_.divide(number);
    const int column = column_tiles_.divide(split) * columns_;
    const row_tile rows = sorted_.tiles[number];
    const int first = arch::uniform(rows.first);
    return {.batch = arch::uniform(rows.expert),
            .rows = {0, arch::uniform(rows.count)},
            .columns = {column, columns_},
            .split = split,
            .k_begin = splits_.begin(split),
            .k_end = splits_.begin(split + 1),
            .rows_of_a = sorted_.rows_of_x + first,
            .rows_of_c = sorted_.rows_of_y + first};
  }

 private:
  static const experts_plan& require_experts(const call& what) {
    if (what.experts == nullptr)
      throw invalid_argument("grouped_schedule needs the call of an experts_plan");
    return *what.experts;
  }

  sorted_choices sorted_;
  k_splits splits_;
  int columns_;
  integer::fast_divisor column_tiles_, in_row_tile_;
  int most_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
