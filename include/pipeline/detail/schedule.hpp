// Resolves a ring's tags into constants, and refuses those that break a rule.
#pragma once

#include "pipeline/source.hpp"
#include "pipeline/tags.hpp"

namespace tdm::pipeline::detail {

using integer::min;
using meta::constant;
using meta::kind_of;
using meta::static_for;
using meta::tag_set;

struct stages_kind;
struct waves_kind;
struct producers_kind;
struct completion_kind;

template <class Kind, int Value>
struct count_tag : std::type_identity<Kind> {
  static constexpr int value = Value;
};

}  // namespace tdm::pipeline::detail

namespace tdm::meta {

template <int N>
struct kind_of<pipeline::stages<N>>
    : pipeline::detail::count_tag<pipeline::detail::stages_kind, N> {};
template <int N>
struct kind_of<pipeline::waves<N>> : pipeline::detail::count_tag<pipeline::detail::waves_kind, N> {
};
template <int N>
struct kind_of<pipeline::producer_waves<N>>
    : pipeline::detail::count_tag<pipeline::detail::producers_kind, N> {};
template <>
struct kind_of<pipeline::tensor_counter> : std::type_identity<pipeline::detail::completion_kind> {};
template <>
struct kind_of<pipeline::named_barriers> : std::type_identity<pipeline::detail::completion_kind> {};
template <>
struct kind_of<pipeline::lds_barriers> : std::type_identity<pipeline::detail::completion_kind> {};

}  // namespace tdm::meta

namespace tdm::pipeline::detail {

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

}  // namespace tdm::pipeline::detail
