// Deals a ring's transfers out to the loading waves, and derives their wait counts.
#pragma once

#include "pipeline/detail/schedule.hpp"

#if TDM_HIP || TDM_CUDA
namespace tdm::detail {

// std::tuple is not trivial, and its members are not device functions. Base classes would cost a
// test for null at each access under nvcc.
template <class First, class... Rest>
struct plain_tuple {
  First first;
  plain_tuple<Rest...> rest;
};

template <class Last>
struct plain_tuple<Last> {
  Last first;
};

template <class First, class... Rest>
TDM_DEVICE plain_tuple<First, Rest...> tuple_of(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return {first};
  } else {
    return {first, tuple_of(rest...)};
  }
}

template <int I, class Tuple>
TDM_DEVICE auto& pick(Tuple& from) {
  if constexpr (I == 0) {
    return from.first;
  } else {
    return pick<I - 1>(from.rest);
  }
}

/// A job is one issuer's part of one operand. Job j belongs to loading wave `j % loaders`, so that
/// neighbouring waves, which sit on different SIMDs, feed both of a WGP's engines.
template <class Schedule, class... Windows>
class loader {
  static_assert(((Windows::issuers <= Schedule::loaders) && ...),
                "tdm::issuers: an operand is shared by more waves than load; raise "
                "tdm::pipeline::waves or producer_waves");

 public:
  static constexpr int operands = sizeof...(Windows);
  static constexpr int jobs = (Windows::issuers + ...);
  static constexpr int busy_waves = min(jobs, Schedule::loaders);
  static constexpr bool multicasts = (window_access::multicasts<Windows> || ...);
  /// Every loading wave moves a part of every operand, so all run the same code.
  static constexpr bool uniform = ((Windows::issuers == Schedule::loaders) && ...);
  using tiles = plain_tuple<typename Windows::buffer...>;

  /// Which part of an operand this loading wave moves, or -1.
  TDM_HOST_DEVICE static constexpr int part(int wave, int operand) {
    constexpr int issuers[] = {Windows::issuers...};
    constexpr int loaders = Schedule::loaders;
    int first = 0;
    for (int i = 0; i < operand; ++i) first += issuers[i];
    const int mine = (wave + loaders - first % loaders) % loaders;
    return mine < issuers[operand] ? mine : -1;
  }

  /// What one slot adds to this wave's transfer counter.
  TDM_HOST_DEVICE static constexpr int transfers(int wave) {
    constexpr int each[] = {Windows::transfers...};
    return sum_for(wave, each);
  }

#if TDM_HIP
  /// What one slot adds at most: an iterating window takes more transfers at an edge.
  TDM_HOST_DEVICE static constexpr int max_transfers(int wave) {
    constexpr int each[] = {window_access::max_transfers<Windows>...};
    return sum_for(wave, each);
  }
#endif

  TDM_DEVICE explicit loader(const cursor<Windows>&... cursors) : cursors_(tuple_of(cursors...)) {
    if constexpr (uniform && Schedule::loaders > 1) {
      static_for<operands>([&](auto operand) TDM_INLINE {
        pick<decltype(operand)::value>(cursors_).window.set_issuer(wave_id() -
                                                                   Schedule::first_loader);
      });
    }
  }

  /// For a loading wave: calls `body` with its number among them as a constant, if it has a job.
  template <class Body>
  TDM_DEVICE static void on_own_wave(int wave, Body body) {
    if constexpr (uniform) {
      body(constant<0>{});
    } else {
      dispatch<0>(wave - Schedule::first_loader, body);
    }
  }

  /// Calls `start(window, tile, operand)` for each job of this wave, and moves those windows on.
  template <int Wave, class Start>
  TDM_DEVICE void load(tiles& slot, Start start) {
    static_for<operands>([&](auto operand) TDM_INLINE {
      constexpr int i = decltype(operand)::value;
      if constexpr (part(Wave, i) >= 0) {
        auto& from = pick<i>(cursors_);
        constexpr int own = part(Wave, i);
        if constexpr (!uniform) from.window.set_issuer(own);
        start(from.window, pick<i>(slot), i);
        from.window.move(from.step);
      }
    });
  }

  template <int Wave>
  TDM_DEVICE void rewind(int steps) {
    static_for<operands>([&](auto operand) TDM_INLINE {
      constexpr int i = decltype(operand)::value;
      if constexpr (part(Wave, i) >= 0) {
        auto& from = pick<i>(cursors_);
        auto back = from.step;
        for (int& along : back.at) along *= -steps;
        from.window.move(back);
      }
    });
  }

  /// Every workgroup with which this one shares an operand.
  [[nodiscard]] TDM_DEVICE unsigned peers() {
    unsigned all = 0;
    static_for<operands>([&](auto operand) TDM_INLINE {
      all |= pick<decltype(operand)::value>(cursors_).window.peers();
    });
    return all;
  }

 private:
  TDM_HOST_DEVICE static constexpr int sum_for(int wave, const int (&each)[operands]) {
    int sum = 0;
    for (int i = 0; i < operands; ++i) sum += part(wave, i) >= 0 ? each[i] : 0;
    return sum;
  }

  template <int Wave, class Body>
  TDM_DEVICE static void dispatch(int wave, Body& body) {
    if constexpr (Wave < busy_waves) {
      if (wave == Wave) {
        body(constant<Wave>{});
      } else {
        dispatch<Wave + 1>(wave, body);
      }
    }
  }

  plain_tuple<cursor<Windows>...> cursors_;
};

}  // namespace tdm::detail
#endif
