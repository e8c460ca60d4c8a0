#pragma once

#include <llvm/Support/Error.h>

#include "tdm/error.hpp"

namespace tdm::sim {

/// The value, or `invalid_argument` with LLVM's own words.
template <class T>
T unwrap(llvm::Expected<T> result, std::string_view what) {
  if (!result)
    throw invalid_argument(std::string(what) + ": " + llvm::toString(result.takeError()));
  return std::forward<T>(*result);
}

}  // namespace tdm::sim
