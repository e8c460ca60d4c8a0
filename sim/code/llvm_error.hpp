#pragma once

#include <llvm/Support/Error.h>

#include "tdm/error.hpp"

namespace tdm::sim {

/// The value, or `invalid_argument` with LLVM's own words.
template <class T>
T unwrap(llvm::Expected<T> result, const std::string& what) {
  if (!result) throw invalid_argument(what + ": " + llvm::toString(result.takeError()));
  return std::forward<T>(*result);
}

}  // namespace tdm::sim
