// Follows NaNs and unwritten LDS through one cluster, and stops where one is stored to global
// memory.
//
// Registers and memory have no type, and -1 has the bits of a NaN. So a loaded value that only
// looks like one is a suspect, and counts as a NaN once a floating-point instruction has made one
// of it. Marks sit on halves of 16 bits: the whole of an f16 or a bf16, or the top of a wider
// number. Other instructions pass a mark on where they copy its bits.
#pragma once

#include <unordered_map>

#include "sim/exec/lane_memory.hpp"

namespace tdm::sim {

class nan_tracer {
 public:
  explicit nan_tracer(cluster& of);

  /// These go round each instruction, which is `w.at`.
  void before(wave& w);
  void after(wave& w);

  /// Before lanes store, and after they load. `space` is 0 or an aperture.
  void access(wave& w, const memory_operation& op, std::uint32_t mask,
              const lanes<std::uint64_t>& addresses, std::uint64_t space);
  /// Just after a transfer has moved its bytes.
  void landed(const wave& w, const pending_transfer& transfer);

 private:
  /// One thing that happened to a value.
  struct step {
    enum class kind : std::uint8_t {
      global_load,
      scalar_load,
      lds_read,
      unwritten,
      made,
      computed
    };
    kind is;
    site where;
    std::uint64_t address = 0;
    std::shared_ptr<const step> earlier{};

    [[nodiscard]] bool is_certain() const { return is >= kind::unwritten; }
  };
  using trail = std::shared_ptr<const step>;

  /// It holds only for as long as its place has these bits.
  struct mark {
    trail history;
    std::uint16_t bits = 0;
  };

  /// A marked half that the current instruction reads. A scalar's lane is -1.
  struct source {
    mark marked;
    role bank;
    int word;
    int lane;
    int half;
  };

  struct wave_marks {
    std::vector<lanes<std::array<mark, 2>>> vectors;
    std::array<std::array<mark, 2>, scalar::count> scalars;
    std::unordered_map<std::uint64_t, mark> scratch;
  };

  /// The float formats of an instruction's results and of its sources, from its mnemonic.
  struct formats;
  static formats formats_of(const instruction& now, std::size_t result);

  void mark_word(const wave& w, const formats& types, int word, int lane, std::uint32_t value,
                 halves part, std::array<mark, 2>& marks) const;
  [[nodiscard]] trail computed(const wave& w, const formats& types, int word, int lane) const;
  [[nodiscard]] trail copied(const formats& types, int lane, int half, std::uint16_t bits) const;
  void load(wave& w, const memory_operation& op, int lane, std::uint64_t address,
            std::uint64_t space);
  void store(wave& w, const memory_operation& op, int lane, std::uint64_t address,
             std::uint64_t space);
  static void stop_if_certain(const wave& w, const trail& history, site where,
                              std::uint64_t address);
  [[nodiscard]] static site explained(const wave& w, const step& one);

  std::vector<wave_marks> waves_;
  std::vector<std::vector<mark>> lds_;  ///< By workgroup.
  /// Stands in LDS until something is written there.
  trail never_written_ = std::make_shared<step>(step{step::kind::unwritten, {}});
  std::vector<source> sources_;
  bool loaded_ = false;  ///< `access` has marked the current instruction's results.
};

}  // namespace tdm::sim
