// Work on each element of a fragment: maps, masks, conversions, arithmetic and functions.
#pragma once

#include "tdm/math/fragment.hpp"
#include "tdm/math/scalar.hpp"

#if TDM_GPU_COMPILER
namespace tdm {
namespace detail::inline TDM_TARGET {

template <class Function, class T>
TDM_DEVICE auto call_on(Function& function, T value, int row, int column) {
  if constexpr (requires { function(value, row, column); }) {
    return function(value, row, column);
  } else {
    static_assert(
        requires { function(value); },
        "tdm::map: the function must take (value) or (value, row, column)");
    return function(value);
  }
}

/// Converts each element where it lies, two at a time where the chip can.
template <class To, class From, int Rows, int Columns, int Run>
TDM_DEVICE fragment<To, Rows, Columns, Run> converted_in_place(
    const fragment<From, Rows, Columns, Run>& from) {
  fragment<To, Rows, Columns, Run> to{};
  each_local<decltype(to)>([&](int i, int j) TDM_INLINE {
    if constexpr (Run == 1 || std::is_same_v<To, From>) {
      to.set(i, j, convert<To>(from.get(i, j)));
    } else if (j % 2 == 0) {
      arch::vector<float, 2> pair;
      if constexpr (is_fp8<From>) {
        pair = arch::detail::unpack_pair<From>(code_of(from.get(i, j)) | code_of(from.get(i, j + 1))
                                                                             << 8);
      } else {
        pair = {to_float(from.get(i, j)), to_float(from.get(i, j + 1))};
      }
      if constexpr (is_half<To>) {
        to.set_word(i, j / 2, arch::pack_pair<To>(pair[0], pair[1]));
      } else if constexpr (is_fp8<To>) {
        const std::uint32_t codes = arch::pack_pair<To>(pair[0], pair[1]);
        to.set(i, j, from_code<To>(codes));
        to.set(i, j + 1, from_code<To>(codes >> 8));
      } else {
        to.set(i, j, from_float<To>(pair[0]));
        to.set(i, j + 1, from_float<To>(pair[1]));
      }
    }
  });
  return to;
}

/// A value as an element. For an integer element, a number out of range saturates, as minus
/// infinity in a mask must, and a fraction or a NaN traps.
template <class Element, class Value>
TDM_DEVICE Element as_element(Value value) {
  if constexpr (std::is_integral_v<Element> && std::is_arithmetic_v<Value> &&
                !std::is_same_v<Element, Value>) {
    using wide =
        std::conditional_t<std::is_integral_v<Value> && sizeof(Value) <= 4, long long, double>;
    constexpr wide lowest = std::is_signed_v<Element> ? -(1LL << (element_bits<Element> - 1)) : 0;
    constexpr wide highest = lowest + ((1LL << element_bits<Element>)-1);
    const auto given = static_cast<wide>(value);
    if (given <= lowest || given >= highest)
      return static_cast<Element>(given <= lowest ? lowest : highest);
    TDM_REQUIRE(
        given > lowest && static_cast<wide>(static_cast<int>(given)) == given,
        "tdm::fragment: an integer fragment was given a fraction or a NaN; use tdm::convert "
        "first");
  }
  if constexpr (std::is_arithmetic_v<Element> && std::is_arithmetic_v<Value>)
    return static_cast<Element>(value);
  else if constexpr (std::is_arithmetic_v<Value>)
    return convert<Element>(static_cast<float>(value));
  else
    return convert<Element>(value);
}

/// An operand of arithmetic as a fragment: a number is one of 1 x 1. Beside a float fragment, every
/// number is a float.
template <class Other, class Operand>
TDM_DEVICE auto as_fragment(const Operand& operand) {
  if constexpr (is_fragment<Operand>) {
    return operand;
  } else if constexpr (std::is_integral_v<Operand> &&
                       std::is_same_v<typename Other::element, int>) {
    const auto whole = static_cast<int>(operand);
    TDM_REQUIRE(
        static_cast<Operand>(whole) == operand && (std::is_signed_v<Operand> || whole >= 0),
        "tdm::fragment: arithmetic on an int fragment was given a number beyond the range of int");
    return fragment<int, 1, 1>{{{{whole}}}};
  } else {
    return fragment<float, 1, 1>{{{{static_cast<float>(operand)}}}};
  }
}

/// Keeps one side of each row, which `places` cuts before a column.
template <bool KeepsLeft, class Fragment, class Places, class Value>
TDM_DEVICE Fragment cut_rows(Fragment f, Places places, Value otherwise) {
  const auto cuts = as_fragment<fragment<int, 1, 1>>(places);
  using Cuts = decltype(cuts);
  static_assert(std::is_same_v<typename Cuts::element, int> && Cuts::columns == 1 &&
                    (Cuts::rows == 1 || Cuts::rows == Fragment::rows),
                "tdm::keep_columns: give an int, or an int fragment with one for each row");
  const auto filler = as_element<typename Fragment::element>(otherwise);
  TDM_UNROLL
  for (int i = 0; i < Fragment::local_rows; ++i) {
    // Counted from this lane's first column, so that each element compares it with a constant.
    int cut = integer::max(cuts.get(i % Cuts::local_rows, 0), 0) - Fragment::column(0);
    arch::compute_here(cut);
    TDM_UNROLL
    for (int j = 0; j < Fragment::local_columns; ++j) {
      const int column = j / Fragment::run * Fragment::run * arch::column_lanes + j % Fragment::run;
      f.set(i, j, (column < cut) == KeepsLeft ? f.get(i, j) : filler);
    }
  }
  return f;
}

template <class A, class B>
concept arithmetic_operands = (is_fragment<A> && (is_fragment<B> || std::is_arithmetic_v<B>)) ||
                              (std::is_arithmetic_v<A> && is_fragment<B>);

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// A fragment whose elements are `function(row, column)`.
template <fragment_type Fragment, class Function>
TDM_DEVICE Fragment generate(Function function) {
  Fragment made{};
  detail::each_local<Fragment>([&](int i, int j) TDM_INLINE {
    made.set(i, j,
             detail::as_element<typename Fragment::element>(
                 function(Fragment::row(i), Fragment::column(j))));
  });
  return made;
}

/// A fragment with one value everywhere.
template <fragment_type Fragment, class Value = typename Fragment::element>
TDM_DEVICE Fragment filled(Value value) {
  return generate<Fragment>([&](int /*row*/, int /*column*/) TDM_INLINE { return value; });
}

/// Calls `function(value, row, column)` once for each element, in the lane that holds it. Where
/// several lanes hold it, as in a fragment of one row or column, only the first of them calls.
template <fragment_type Fragment, class Function>
TDM_DEVICE void for_each(const Fragment& f, Function function) {
  if ((Fragment::rows == 1 && detail::row_lane() != 0) ||
      (Fragment::columns == 1 && detail::column_lane() != 0))
    return;
  detail::each_local<Fragment>([&](int i, int j) TDM_INLINE {
    function(f.get(i, j), Fragment::row(i), Fragment::column(j));
  });
}

/// The fragment of `function(value)` or `function(value, row, column)`, in the type that it
/// returns.
template <class T, int Rows, int Columns, int Run, class Function>
TDM_DEVICE auto map(const fragment<T, Rows, Columns, Run>& f, Function function) {
  using result = decltype(detail::call_on(function, T{}, 0, 0));
  static_assert(
      element_type<result>,
      "tdm::map: the function must return an element type, such as float; a double is none");
  fragment<result, Rows, Columns, Run> made{};
  detail::each_local<decltype(made)>([&](int i, int j) TDM_INLINE {
    made.set(i, j, detail::call_on(function, f.get(i, j), f.row(i), f.column(j)));
  });
  return with_run<detail::default_run<result, Columns>>(made);
}

/// The elements for which `keep(row, column)` holds, and `otherwise` in place of the rest. What a
/// masked element held never matters, even if it is a NaN. In an integer fragment, an infinity
/// stands for the end of the type's range.
template <fragment_type Fragment, class Predicate, class Value = typename Fragment::element>
TDM_DEVICE auto mask(const Fragment& f, Predicate keep, Value otherwise = {}) {
  const auto filler = detail::as_element<typename Fragment::element>(otherwise);
  return map(f, [&](auto value, int row, int column)
                    TDM_INLINE { return keep(row, column) ? value : filler; });
}

/// `mask` that keeps, in each row, the columns before `ends`: an int, or an int fragment of one
/// column. It takes two instructions an element and no register, which a predicate may not.
template <fragment_type Fragment, class Ends, class Value = typename Fragment::element>
TDM_DEVICE Fragment keep_columns_before(const Fragment& f, Ends ends, Value otherwise = {}) {
  return detail::cut_rows<true>(f, ends, otherwise);
}

/// The same for the columns from `firsts` on.
template <fragment_type Fragment, class Firsts, class Value = typename Fragment::element>
TDM_DEVICE Fragment keep_columns_from(const Fragment& f, Firsts firsts, Value otherwise = {}) {
  return detail::cut_rows<false>(f, firsts, otherwise);
}

/// Each element as `convert` gives it, laid out for `mma`. Between f32 and the 16-bit types no lane
/// needs another's elements, so sums feed the next product at the cost of the rounding alone.
template <element_type To, class From, int Rows, int Columns, int Run>
TDM_DEVICE fragment<To, Rows, Columns> convert(const fragment<From, Rows, Columns, Run>& from) {
  constexpr int run = detail::default_run<To, Columns>;
  // The narrower type is the cheaper to move between lanes.
  if constexpr (element_bits<To> <= element_bits<From>) {
    const auto narrowed = with_run<run>(detail::converted_in_place<To>(from));
    if constexpr (element_bits<From> == 32 && element_bits<To> < 32 && Rows > 1 && Columns > 1)
      arch::detail::note_fragment_made(narrowed);
    return narrowed;
  } else {
    return detail::converted_in_place<To>(with_run<run>(from));
  }
}

/// The fragment of `function(x, y)`, for two fragments of float or int, or one and a number. An
/// extent of 1 broadcasts. As in C, an int beside a float becomes a float. The result is of int
/// only if both operands are, and the function gives an integer.
///
/// The operands are taken by value, since nvcc gives a `constexpr` number no address in a kernel.
template <class A, class B, class Function>
  requires detail::arithmetic_operands<A, B>
TDM_DEVICE auto zip(A a, B b, Function function) {
  const auto x = detail::as_fragment<B>(a);
  const auto y = detail::as_fragment<A>(b);
  using X = decltype(x);
  using Y = decltype(y);
  static_assert(detail::is_one_of<typename X::element, float, int> &&
                    detail::is_one_of<typename Y::element, float, int>,
                "tdm::fragment: arithmetic takes float or int; use tdm::convert first");
  using operand =
      std::conditional_t<std::is_same_v<typename X::element, int>, typename Y::element, float>;
  using element = std::conditional_t<std::is_integral_v<decltype(function(operand{}, operand{}))>,
                                     operand, float>;
  static_assert(
      (X::rows == Y::rows || X::rows == 1 || Y::rows == 1) &&
          (X::columns == 1 || Y::columns == 1 || (X::columns == Y::columns && X::run == Y::run)),
      "tdm::fragment: the extents of two operands must be equal, or 1 in one of them");
  fragment<element, X::rows == 1 ? Y::rows : X::rows, X::columns == 1 ? Y::columns : X::columns,
           X::columns == 1 ? Y::run : X::run>
      made;
  detail::each_local<decltype(made)>([&](int i, int j) TDM_INLINE {
    made.set(i, j,
             static_cast<element>(
                 function(static_cast<operand>(x.get(i % X::local_rows, j % X::local_columns)),
                          static_cast<operand>(y.get(i % Y::local_rows, j % Y::local_columns)))));
  });
  return made;
}

/// `f * factor + addend` with one rounding, and on gfx1250 two elements to an instruction. The
/// addend has one value for each row.
template <int Rows, int Columns, int Run>
  requires(Run >= 2)
TDM_DEVICE auto fma(fragment<float, Rows, Columns, Run> f, float factor,
                    const fragment<float, Rows, 1>& addend) {
  detail::each_local<decltype(f)>([&](int i, int j) TDM_INLINE {
    if (j % 2 != 0) return;
    const auto pair = arch::detail::fma_pairs({f.get(i, j), f.get(i, j + 1)}, {factor, factor},
                                              {addend.get(i, 0), addend.get(i, 0)});
    f.set(i, j, pair[0]);
    f.set(i, j + 1, pair[1]);
  });
  return f;
}

/// Each element with the other sign, for float or int.
template <fragment_type Fragment>
TDM_DEVICE Fragment operator-(Fragment f) {
  static_assert(detail::is_one_of<typename Fragment::element, float, int>,
                "tdm::fragment: arithmetic takes float or int; use tdm::convert first");
  detail::each_local<Fragment>([&](int i, int j) TDM_INLINE { f.set(i, j, -f.get(i, j)); });
  return f;
}

#define TDM_DETAIL_BINARY(name, expression)                                 \
  template <class A, class B>                                               \
    requires detail::arithmetic_operands<A, B>                              \
  TDM_DEVICE auto name(A a, B b) {                                          \
    return zip(a, b, [](auto x, auto y) TDM_INLINE { return expression; }); \
  }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator
#define TDM_DETAIL_OPERATOR(sign, assignment)                                                      \
  TDM_DETAIL_BINARY(operator sign, x sign y)                                                       \
  template <fragment_type A, class B>                                                              \
  TDM_DEVICE A& operator assignment(A& a, B b) {                                                   \
    static_assert(std::is_same_v<A, decltype(a sign b)>,                                           \
                  "tdm::fragment: the result has another type or shape than the fragment that is " \
                  "to hold it; give it a variable of its own");                                    \
    return a = a sign b;                                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define TDM_DETAIL_FUNCTION(name)                                  \
  template <fragment_type Fragment>                                \
  TDM_DEVICE auto name(const Fragment& f) {                        \
    return map(f, [](auto x) TDM_INLINE { return tdm::name(x); }); \
  }

// The four operators, `min` and `max` work as `zip` does, and the functions of scalar.hpp as `map`.
TDM_DETAIL_OPERATOR(+, +=)
TDM_DETAIL_OPERATOR(-, -=)
TDM_DETAIL_OPERATOR(*, *=)
TDM_DETAIL_OPERATOR(/, /=)
TDM_DETAIL_BINARY(min, tdm::min(x, y))
TDM_DETAIL_BINARY(max, tdm::max(x, y))
TDM_DETAIL_FUNCTION(abs)
TDM_DETAIL_FUNCTION(exp)
TDM_DETAIL_FUNCTION(exp2)
TDM_DETAIL_FUNCTION(log)
TDM_DETAIL_FUNCTION(log2)
TDM_DETAIL_FUNCTION(rsqrt)
TDM_DETAIL_FUNCTION(reciprocal)
TDM_DETAIL_FUNCTION(tanh)
TDM_DETAIL_FUNCTION(erf)
TDM_DETAIL_FUNCTION(sigmoid)
TDM_DETAIL_FUNCTION(relu)
TDM_DETAIL_FUNCTION(silu)
TDM_DETAIL_FUNCTION(gelu)
TDM_DETAIL_FUNCTION(gelu_tanh)

#undef TDM_DETAIL_FUNCTION
#undef TDM_DETAIL_OPERATOR
#undef TDM_DETAIL_BINARY

}  // namespace TDM_TARGET
}  // namespace tdm
#endif
