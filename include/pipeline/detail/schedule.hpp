// Resolves a ring's tags into constants, and refuses those that break a rule.
#pragma once

#include "pipeline/tags.hpp"
#include "tdm/window.hpp"

// Clang refuses a class whose destructor is only for the device wherever a constant at namespace
// scope is the first to name it, as `sizeof(ring::storage)` may be.
#if TDM_HIP
#define TDM_DETAIL_DESTRUCTOR TDM_HOST_DEVICE
#else
#define TDM_DETAIL_DESTRUCTOR TDM_DEVICE
#endif

namespace tdm::detail {

struct stages_kind;
struct waves_kind;
struct producers_kind;
struct completion_kind;

template <class Kind, int Value>
struct count_tag : std::type_identity<Kind> {
  static constexpr int value = Value;
};

template <int N>
struct kind_of<pipeline::stages<N>> : count_tag<stages_kind, N> {};
template <int N>
struct kind_of<pipeline::waves<N>> : count_tag<waves_kind, N> {};
template <int N>
struct kind_of<pipeline::producer_waves<N>> : count_tag<producers_kind, N> {};
template <>
struct kind_of<pipeline::tensor_counter> : std::type_identity<completion_kind> {};
template <>
struct kind_of<pipeline::named_barriers> : std::type_identity<completion_kind> {};
template <>
struct kind_of<pipeline::lds_barriers> : std::type_identity<completion_kind> {};

template <class... Tags>
struct schedule {
  using tags = tag_set<Tags...>;
  static_assert(tags::template only<stages_kind, waves_kind, producers_kind, completion_kind>,
                "tdm::pipeline: unknown tag; use those in pipeline/tags.hpp");
  static_assert(tags::template count<stages_kind> <= 1 && tags::template count<waves_kind> <= 1 &&
                    tags::template count<producers_kind> <= 1,
                "tdm::pipeline: stages, waves and producer_waves may each be given once; remove "
                "the repeat");
  static_assert(tags::template count<completion_kind> <= 1,
                "tdm::pipeline: a ring has one way of completion; keep one of tensor_counter, "
                "named_barriers and lds_barriers");

  static constexpr int slots =
      kind_of<typename tags::template find<stages_kind, pipeline::stages<2>>>::value;
  static constexpr int waves =
      kind_of<typename tags::template find<waves_kind, pipeline::waves<1>>>::value;
  static constexpr bool specialised = tags::template count<producers_kind> > 0;
  static constexpr int producers =
      kind_of<typename tags::template find<producers_kind, pipeline::producer_waves<0>>>::value;
  static constexpr int consumers = waves - producers;
  using completion = typename tags::template find<completion_kind, pipeline::tensor_counter>;

  static_assert(slots >= 2 && slots <= 8,
                "tdm::pipeline::stages: a ring has 2 to 8 slots; use larger tiles for more bytes");
  static_assert(waves >= 1 && waves <= limits::max_waves,
                "tdm::pipeline::waves: a workgroup has 1 to 32 waves; give the launch's count");
  static_assert(!specialised || (producers >= 1 && consumers >= 1),
                "tdm::pipeline::producer_waves: at least one wave must load and one compute; raise "
                "tdm::pipeline::waves");

  /// The waves that may load, and the first of them.
  static constexpr int loaders = specialised ? producers : waves;
  static constexpr int first_loader = specialised ? consumers : 0;
};

/// A place in a ring, and the parity of the lap.
template <int Slots>
struct ring_index {
  int slot = 0;
  int lap = 0;

  TDM_HOST_DEVICE void advance() {
    if (++slot == Slots) {
      slot = 0;
      lap ^= 1;
    }
  }
};

}  // namespace tdm::detail
