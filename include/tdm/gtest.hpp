// GoogleTest matchers for descriptors. Link GoogleMock to use them.
#pragma once

#include <gmock/gmock.h>

#include "tdm/print.hpp"
#include "tdm/validate.hpp"

namespace tdm::testing {
namespace detail {

inline descriptor words_of(const descriptor& words) { return words; }
inline descriptor words_of(const descriptor_fields& fields) { return encode(fields); }

inline validation explained(const descriptor& words, const validation_context& context,
                            ::testing::MatchResultListener& listener) {
  const validation result = validate(words, context);
  for (const finding& found : result.findings) {
    listener << "\n  " << name_of(found.broken->level) << " [" << found.broken->id << "] "
             << describe(found) << ". Fix: " << found.broken->fix;
  }
  return result;
}

}  // namespace detail

/// Every bit equals that of `expected`: a `descriptor` or `descriptor_fields`.
MATCHER_P(DescriptorEq, expected,
          std::string(negation ? "differs from " : "equals ") +
              ::testing::PrintToString(detail::words_of(expected))) {
  const auto found = differences(arg, detail::words_of(expected));
  for (const field_difference& each : found) {
    *result_listener << "\n  " << each.name << " is " << each.left << ", expected " << each.right;
  }
  return found.empty();
}

/// One raw field has this value.
MATCHER_P2(HasField, which, value,
           std::string(info(which).name) + (negation ? " is not " : " is ") +
               std::to_string(value)) {
  *result_listener << info(which).name << " is " << get(arg, which);
  return get(arg, which) == static_cast<std::uint64_t>(value);
}

/// No errors in this `validation_context`. There may be warnings.
MATCHER_P(IsValidIn, context, negation ? "has an error" : "has no errors") {
  return detail::explained(arg, context, *result_listener).ok();
}

/// Neither errors nor warnings in this `validation_context`.
MATCHER_P(IsCleanIn, context, negation ? "has a finding" : "has no findings") {
  return detail::explained(arg, context, *result_listener).clean();
}

/// The rule with this id is broken in this `validation_context`.
MATCHER_P2(BreaksIn, id, context, std::string(negation ? "keeps " : "breaks ") + id) {
  return detail::explained(arg, context, *result_listener).has(id);
}

inline auto IsValid() { return IsValidIn(validation_context{}); }
inline auto IsClean() { return IsCleanIn(validation_context{}); }
inline auto Breaks(const std::string& id) { return BreaksIn(id, validation_context{}); }

}  // namespace tdm::testing
