// Holds `group_mma` to Hopper's rules. On gfx1250 each wave multiplies by itself and at once, so a
// kernel that breaks them would be right here and wrong there.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "sim/check/reporter.hpp"

namespace tdm::sim {

class group_mma_checker : public observer {
 public:
  explicit group_mma_checker(reporter& findings) : findings_(findings) {}

  [[nodiscard]] bool follows_instructions() const override { return true; }
  void after(wave& w) override;
  void noted(wave& w, const kernel_note& note) override;
  void accessing(wave& w, const lane_access& access) override;
  void issuing(const wave& w, const pending_transfer& transfer) override;
  void finished() override;

 private:
  static constexpr unsigned group_waves = 4;

  struct product {
    site where;
    std::uint32_t a, b;
  };
  struct group {
    std::array<std::uint64_t, group_waves> made{};  ///< By each wave.
    /// The products that not all four waves have made yet.
    std::deque<product> open;
  };
  struct unfinished_product {
    site where;
    std::vector<std::size_t> registers{};
  };

  /// A product that Hopper may still be making, and so still reads its tiles.
  struct reader {
    product of;
    unsigned workgroup;
    /// The wave has finished with its slot, which Hopper frees at the wave's next late release.
    bool is_due = false;
  };

  /// The fragment that one `group_mma` in the code was last given. Hopper keeps it in the same
  /// registers in each turn of a loop. Only one of them is watched.
  struct given_fragment {
    site where;
    std::uint64_t product;  ///< Its number among the wave's products, from 0.
    std::size_t register_number;
    lanes<std::uint32_t> values;
    /// The register's latest write, if that came while the product was unfinished.
    std::optional<site> early_write{};
  };
  struct wave_products {
    std::uint64_t begun = 0, finished = 0;
    std::map<const kernel_note*, given_fragment> fragments;
  };

  /// A wave has made a product of the tiles at these LDS addresses.
  void begin(const wave& w, std::uint32_t a, std::uint32_t b);
  /// These registers hold sums of that product.
  void hold(const wave& w, const operand& sums);
  /// That product reads a fragment, of which the note names a register.
  void give_fragment(wave& w, const kernel_note& note);
  void watch_sums(wave& w);
  void watch_fragments(const wave& w);
  void wait(const wave& w, std::uint64_t pending);
  /// The wave writes these bytes of LDS, by its lanes or by a transfer.
  void overwrite(const wave& w, const byte_span& bytes);
  /// The wave gives up these bytes of LDS, which are a slot of a ring.
  void release(const wave& w, std::uint32_t first, std::uint32_t bytes, bool late);

  reporter& findings_;
  std::map<std::pair<unsigned, unsigned>, group> groups_;  ///< By workgroup and number in it.
  std::map<unsigned, std::deque<unfinished_product>> unfinished_;  ///< By wave, the oldest first.
  std::map<unsigned, std::deque<reader>> readers_;                 ///< Likewise.
  std::map<unsigned, wave_products> products_;                     ///< By wave.
  /// The slots of rings. On gfx1250 `run_async` refills a slot sooner than on Hopper, so for these
  /// bytes `release` checks the order, and `overwrite` does not.
  std::set<byte_span> rings_;
};

}  // namespace tdm::sim
