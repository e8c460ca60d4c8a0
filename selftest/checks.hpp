// The checks of `tdm selftest`.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tdm::selftest {

struct named_check {
  /// "check", "cluster" if it needs clusters, "probe" for an open question, or "risky" and
  /// "risky-cluster" for what is reported to hang a card.
  const char* kind;
  const char* name;
  /// A probe returns what it saw. The others return what went wrong, or nothing.
  std::function<std::string()> run;
};

/// Asks what the documents leave open. None on Hopper.
std::vector<named_check> probes();
std::vector<named_check> risky_checks();

}  // namespace tdm::selftest
