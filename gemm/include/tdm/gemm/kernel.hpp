// The GEMM kernel: one main loop, composed of four parts, each of which may be a type of your own.
#pragma once

#include "tdm/gemm/epilogue/standard.hpp"
#include "tdm/gemm/inputs/block_scaled.hpp"
#include "tdm/gemm/inputs/dense.hpp"
#include "tdm/gemm/inputs/fp8_block.hpp"
#include "tdm/gemm/inputs/narrow_prefill.hpp"
#include "tdm/gemm/launch_checks.hpp"
#include "tdm/gemm/reducer/cluster.hpp"
#include "tdm/gemm/reducer/workspace.hpp"
#include "tdm/gemm/schedule/tiled.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// A `kernel_object`. The concepts of its four parts say what each must have, and `Stores` is one
/// of the types in output_matrix.hpp. Start it by `launch`.
template <class Inputs, class Schedule, class Reducer, class Epilogue = standard_epilogue,
          class Stores = any_stores>
class kernel {
  static_assert(detail::parts_fit<Inputs, Schedule, Reducer, Epilogue>());

  using tile = typename Inputs::tile;
  using sums_type = typename Inputs::accumulator;
  using reduction = typename Reducer::template state<sums_type>;
  using destination = output<typename Inputs::narrow, Inputs::has_factors, Epilogue,
                             routing_schedule<Schedule>, Stores>;
  using writer = typename destination::writer;

  template <class... Tags>
  using ring_with = pipeline::ring<typename Inputs::operands, pipeline::stages<tile::stages>,
                                   pipeline::waves<tile::waves>, Tags...>;
  using ring = std::conditional_t<tile::producers == 0, ring_with<>,
                                  ring_with<pipeline::producer_waves<tile::producers>>>;
  // The ring's barriers lie after its tiles.
  static_assert(
      reduction::borrowed_bytes + 1024 <= sizeof(typename ring::storage),
      "tdm::gemm::kernel: the reducer borrows more LDS than the ring has; use more stages");

  static constexpr bool routes_rows = routing_schedule<Schedule>;
  static constexpr bool reads_scales = scale_reading_inputs<Inputs>;
  static constexpr bool normalises = std::derived_from<Inputs, normalising_base>;
  static constexpr bool releases_at_once =
      reads_scales && !std::derived_from<Inputs, late_release_base>;
  /// With eight waves or fewer, each thread has as many registers as it can use from the start.
  static constexpr bool moves_registers =
      arch::moves_registers && std::derived_from<Inputs, register_taking_base> && tile::waves > 8;
  /// The registers that a producer thread keeps. Gathering rows needs more, for their addresses.
  static constexpr int producer_registers = routes_rows ? 56 : 24;
  /// Whether the output's addresses and operands are fetched before the main loop.
  static constexpr bool prepares_output = arch::latency_bound_output;
  /// Whether the producer waves can release the next kernel from within the main loop.
  static constexpr bool can_release_late =
      arch::overlaps_launches && tile::producers > 0 && !routes_rows;

 public:
  static constexpr int waves = tile::waves;
  static constexpr int cluster_size =
      Reducer::cluster_size != 1 ? Reducer::cluster_size : Schedule::cluster_size;
  static constexpr bool waits_itself = true;

  struct storage {
    typename ring::storage tiles;
    typename reduction::storage sums;
    quad of_output[prepares_output ? destination::template staged_quads<sums_type> : 1];
    typename std::conditional_t<normalises, Inputs, no_reduce::state<sums_type>>::storage rows_of_a;
  };

  static constexpr int resident_workgroups = [] {
    constexpr int fitting = arch::lds_bytes / sizeof(storage);
    if (moves_registers) return 1;
    // Widening weights is bound by instruction latency unless a compute unit has many waves. With
    // 20 resident waves, each thread still gets 96 registers.
    if (reads_scales) return integer::min(20 / waves, fitting);
    // Many producer waves mean that they copy the tiles themselves, which is bound by latency too.
    if (tile::producers > 2) return integer::min(24 / waves, fitting);
    // With at most 12 resident waves, each thread gets 168 registers, which is enough for a small
    // tile. Unless ptxas is told so, it serialises the stores to save registers.
    return fitting * waves <= 12 && sums_type::quads <= 16 ? fitting : 0;
  }();

  /// Queues the GEMM. Throws `invalid_argument` unless the plan is for this device and these parts.
  static void launch(const call& what, const Epilogue& epilogue) {
    const kernel whole = made_for(what, epilogue);
    if constexpr (routes_rows) whole.schedule_.before_launch(what);
    tdm::launch(whole, whole.grid(what));
    whole.after_launch(what, epilogue);
  }

  // The three steps of `launch`, for a kernel object that holds several of these kernels.

  static kernel made_for(const call& what, const Epilogue& epilogue) {
    detail::require_launchable(what, detail::abilities_of<Inputs, Epilogue>());
    const arguments rest = arguments_of_output(what);
    return {what, what.with(rest), epilogue};
  }

  [[nodiscard]] grid_config grid(const call& what) const {
    return {schedule_.count(), static_cast<stream_t>(what.stream), what.chosen.overlap,
            Schedule::persistent, what.chosen.cluster_size()};
  }

  void after_launch(const call& what, const Epilogue& epilogue) const {
    const arguments rest = arguments_of_output(what);
    reducer_.after_launch(what.with(rest), epilogue);
  }

  TDM_DEVICE void operator()(storage& lds, grid_place place) const {
    if (thread_id() == 2 * wave_size) inputs_.prefetch_arguments();
    if constexpr (routes_rows) {
      wait_for_previous_kernel();  // It sorted the rows.
      if (place.index >= item_count()) return;
    }
    // Everything waits for the first load. So only the producer waves work out their item now,
    // while the consumer waves set up the barriers.
    const bool needs_item_now = !arch::latency_bound_output || tile::producers == 0 ||
                                Inputs::multicasts || wave_id() >= sums_type::waves;
    work_item item{};
    // Nothing that differs by lane may go in an `else` here: ptxas then loses sight of which
    // values are uniform, and the kernel takes 0.3 us longer.
    if (needs_item_now) item = schedule_.item(place.index, place.rank);

    reduction reduce(reducer_, lds.sums, &lds.tiles, place);
    if constexpr (normalises) Inputs::prepare(lds.rows_of_a);
    ring pipe = inputs_.with_sources(
        item, [&](const auto&... from) TDM_INLINE { return ring(lds.tiles, from...); });
    reduce.announce();
    // Each role has a loop of its own, so that the producer waves carry no sums.
    using budget = pipeline::register_budget<kernel, ring, producer_registers>;
    if (pipe.is_consumer()) {
      if constexpr (moves_registers) arch::take_registers<budget::consumer>();
      if (!needs_item_now) item = schedule_.item(place.index, place.rank);
      consume(lds, pipe, reduce, item, place);
    } else if constexpr (tile::producers > 0) {
      if constexpr (moves_registers) arch::give_registers<budget::producer>();
      produce(pipe, reduce, item, place);
    }
  }

 private:
  /// The waves that multiply and store. Without producer waves, they also load.
  TDM_DEVICE void consume(storage& lds, ring& pipe, reduction& reduce, work_item item,
                          grid_place place) const {
    writer prepared;
    const auto prepare = [&]() TDM_INLINE {
      if constexpr (prepares_output) prepared = writer(output_, item);
      reduce.begin();
    };
    prefetch_scales(item);
    prepare();
    const int count = looks_ahead ? item_count() : 0;
    // Inputs that read scales may load the first item's scales while the previous kernel still
    // runs.
    constexpr bool begins_early = reads_scales && !Schedule::persistent;
    if constexpr (!begins_early) wait_for_a(lds, pipe, item);
    while (true) {
      sums_type sums;
      if constexpr (reads_scales) inputs_.begin(sums, item);
      if constexpr (begins_early) wait_for_a(lds, pipe, item);
      if constexpr (prepares_output) prepared.template stage<sums_type>(lds.of_output[0].at);
      const work_item next = item_read_ahead(place, count);
      if constexpr (looks_ahead) prefetch_scales(next);

      run(pipe, item, step_of(lds, sums), [&]() TDM_INLINE { sums.finish(); });
      reduce.finish(sums, std::true_type{}, [&]() TDM_INLINE {
        return prepares_output ? prepared : writer(output_, item);
      });

      if (!advance(pipe, item, place, next, count)) return;
      if constexpr (!looks_ahead) prefetch_scales(item);
      prepare();
    }
  }

  /// The waves that only load.
  TDM_DEVICE void produce(ring& pipe, reduction& reduce, work_item item, grid_place place) const {
    const int count = looks_ahead ? item_count() : 0;
    follow_previous_kernel(pipe, item);
    while (true) {
      const work_item next = item_read_ahead(place, count);
      if constexpr (can_release_late) {
        const bool is_last = !Schedule::persistent || place.index + place.count >= item_count();
        pipe.release_next_kernel_at(is_last ? release_ : detail::release_never);
      }
      sums_type unused;
      run(pipe, item, [](const auto&... /*tiles*/) TDM_INLINE {}, []() TDM_INLINE {});
      reduce.finish(unused, std::false_type{}, [&]() TDM_INLINE { return writer(output_, item); });
      if (!advance(pipe, item, place, next, count)) return;
    }
  }

  /// What the computing waves do with the tiles of a step.
  [[nodiscard]] TDM_DEVICE auto step_of([[maybe_unused]] const storage& lds,
                                        sums_type& sums) const {
    if constexpr (normalises) {
      return [&](const auto& b, int step) TDM_INLINE {
        inputs_.multiply(sums, b, Inputs::rows_in_step(lds.rows_of_a, step));
      };
    } else {
      return [&](const auto&... tiles) TDM_INLINE -> decltype(inputs_.multiply(sums, tiles...)) {
        inputs_.multiply(sums, tiles...);
      };
    }
  }

  /// The main loop over an item's stretch of K.
  template <class Step, class Finish>
  TDM_DEVICE static void run(ring& pipe, const work_item& item, Step step, Finish finish) {
    if constexpr (releases_at_once) {
      pipe.run(steps_of(item), step);
      finish();
    } else {
      pipe.template run_async<Inputs::reads>(steps_of(item), step, finish);
    }
  }

  /// `follow_previous_kernel` for the computing waves, which then apply any norm.
  TDM_DEVICE void wait_for_a([[maybe_unused]] storage& lds, ring& pipe,
                             const work_item& item) const {
    if constexpr (normalises) {
      inputs_.load_gains(lds.rows_of_a, item);
      follow_previous_kernel(pipe, item);
      inputs_.normalise(lds.rows_of_a, item);
    } else {
      follow_previous_kernel(pipe, item);
    }
  }

  /// Starts the first loads around the wait for the previous kernel.
  TDM_DEVICE void follow_previous_kernel(ring& pipe, const work_item& item) const {
    if constexpr (!routes_rows) overlap_loads(pipe, item, typename Inputs::weights{});
    // The next kernel is released only after this wait, so that at most one kernel is waiting to
    // start.
    if (release_ == detail::release_at_once) release_next_kernel();
  }

  template <int... Weights>
  TDM_DEVICE void overlap_loads(ring& pipe, const work_item& item,
                                std::integer_sequence<int, Weights...> /*weights*/) const {
    // Only the first row of tiles prefetches B; the others would fetch the same bytes.
    pipe.template overlap_previous_kernel<Weights...>(steps_of(item), overlap_,
                                                      item.rows.first == 0 ? prefetched_steps_ : 0);
  }

  /// A routing schedule reads its items from memory. Where that latency matters, the next item is
  /// read before the main loop of the current one.
  static constexpr bool looks_ahead = routes_rows && arch::latency_bound_output;

  [[nodiscard]] TDM_DEVICE work_item item_read_ahead(grid_place place, int count) const {
    if constexpr (looks_ahead)
      return schedule_.item(min(place.index + place.count, count - 1), place.rank);
    return {};
  }

  /// Points the ring at this workgroup's next item, and returns whether there is one.
  TDM_DEVICE bool advance(ring& pipe, work_item& item, grid_place& place,
                          const work_item& read_ahead, int count) const {
    place.index += place.count;
    if (!Schedule::persistent || place.index >= (looks_ahead ? count : item_count())) return false;
    item = looks_ahead ? read_ahead : schedule_.item(place.index, place.rank);
    inputs_.with_sources(item, [&](const auto&... from) TDM_INLINE { pipe.reset(from...); });
    return true;
  }

  TDM_DEVICE void prefetch_scales([[maybe_unused]] const work_item& item) const {
    if constexpr (reads_scales) inputs_.prefetch_item(item);
  }

  [[nodiscard]] TDM_DEVICE int item_count() const {
    if constexpr (routes_rows)
      return schedule_.items();
    else
      return schedule_.count();
  }

  TDM_DEVICE static int steps_of(const work_item& item) {
    return static_cast<int>(integer::ceil_div<unsigned>(item.k_end - item.k_begin, tile::k));
  }

  /// The output applies the per-tensor factors only for inputs that leave them to it.
  static arguments arguments_of_output(const call& what) {
    arguments rest = what.data;
    if constexpr (!Inputs::has_factors)
      rest.a_factor = rest.b_factor = rest.b_gate_factor = nullptr;
    return rest;
  }

  kernel(const call& what, const call& for_output, const Epilogue& epilogue)
      : schedule_(what),
        overlap_(what.chosen.overlap),
        release_(detail::release_point(what.chosen, can_release_late)),
        prefetched_steps_(what.chosen.prefetched_steps),
        reducer_(what),
        output_(reducer_.destination(for_output), epilogue, reduction::vector),
        inputs_(what) {}

  Schedule schedule_;
  overlap overlap_;
  int release_;
  int prefetched_steps_;
  Reducer reducer_;
  destination output_;
  Inputs inputs_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
