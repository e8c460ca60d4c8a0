// Keeps what global memory held before a launch wrote to it, so that the launch can be run again.
#pragma once

#include <optional>
#include <vector>

#include "sim/exec/memory.hpp"

namespace tdm::sim {

class write_journal {
 public:
  /// Before a write, which lies within one allocation.
  void save(const address_space& memory, std::uint64_t address, std::uint64_t bytes);

  /// Takes what memory now holds as the outcome of the launch.
  void keep_outcome();
  /// Puts back what memory held before the launch, or its outcome.
  void undo() const;
  void redo() const;
  /// The first address at which memory differs from the outcome.
  [[nodiscard]] std::optional<std::uint64_t> first_difference() const;

 private:
  struct block {
    std::vector<unsigned char> before;
    std::vector<unsigned char> after;  ///< Empty if the outcome left it as it was before.

    [[nodiscard]] const auto& outcome() const { return after.empty() ? before : after; }
  };

  std::map<unsigned char*, block> blocks_;
  /// The addresses of the block that was saved or found last.
  std::uint64_t recent_begin_ = 0;
  std::uint64_t recent_end_ = 0;
};

}  // namespace tdm::sim
