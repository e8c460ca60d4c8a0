// Finds tags in an unordered list. The only place where Boost.Hana is used: it computes types here,
// and none of its objects reaches a kernel.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/count_if.hpp>
#include <boost/hana/find_if.hpp>
#include <boost/hana/optional.hpp>
#include <boost/hana/type.hpp>
#include <type_traits>

namespace tdm::meta {

/// Each tag is of one kind, which a specialisation of `kind_of` names.
struct unknown_kind;

/// Specialise it for a tag of your own, with the kind as its `type`.
template <class Tag>
struct kind_of : std::type_identity<unknown_kind> {};

/// An unordered list of tags, which can be counted and searched by kind.
template <class... Tags>
class tag_set {
  using list = boost::hana::basic_tuple<boost::hana::basic_type<Tags>...>;

  template <class Kind>
  struct is_of {
    template <class Tag>
    constexpr auto operator()(boost::hana::basic_type<Tag> /*tag*/) const {
      return boost::hana::bool_<std::is_same_v<typename kind_of<Tag>::type, Kind>>{};
    }
  };

 public:
  template <class Kind>
  static constexpr int count = decltype(boost::hana::count_if(list{}, is_of<Kind>{}))::value;

  /// True if every tag is of one of these kinds.
  template <class... Kinds>
  static constexpr bool only = (count<Kinds> + ...) == sizeof...(Tags);

  template <class Kind, class Default>
  using find =
      typename std::remove_cvref_t<decltype(boost::hana::find_if(list{}, is_of<Kind>{})
                                                .value_or(
                                                    boost::hana::basic_type<Default>{}))>::type;
};

}  // namespace tdm::meta
