// What feeds a ring: a window that takes a constant step, or a type that says where each tile is.
#pragma once

#include "tdm/paged_window.hpp"

namespace tdm::pipeline {

/// A type that can be listed in `operands` in place of a window, and is passed to the ring in place
/// of a cursor. The ring keeps a copy in each loading wave.
///
///     struct by_table {
///       view window;        // Where the next load reads.
///       const int* rows;
///       TDM_DEVICE void next() { window.move({*rows++ - window.origin()[0], 0}); }
///     };
///
/// `next` is called before each load, the first included, and only for steps that exist.
template <class Source>
concept source = window_type<decltype(Source::window)> && requires { &Source::next; };

namespace detail {

/// The source that stands behind an operand, and its window.
template <class Operand>
struct operand_traits {
  using source_type = cursor<Operand>;
  using window = Operand;
};

template <source Operand>
struct operand_traits<Operand> {
  using source_type = Operand;
  using window = decltype(Operand::window);
};

template <class Operand>
using source_of = typename operand_traits<Operand>::source_type;
template <class Operand>
using window_of = typename operand_traits<Operand>::window;

}  // namespace detail
}  // namespace tdm::pipeline
