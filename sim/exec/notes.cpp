#include "sim/exec/notes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "sim/exec/cluster.hpp"
#include "sim/exec/formatted_text.hpp"

namespace tdm::sim {
namespace {

std::uint64_t wide_value(wave& w, const operand& from, int lane) {
  return w.vgpr(from)[lane] | std::uint64_t{w.vgpr(from, 1)[lane]} << 32;
}

std::string string_at(const wave& w, std::uint64_t address) {
  const allocation* const memory = w.home.owner.memory->find(address, 1);
  if (memory == nullptr) return fmt::format("(no string at {:#x})", address);
  const unsigned char* const first = memory->data() + (address - memory->address());
  const unsigned char* const end = memory->data() + memory->size();
  return {first, std::find(first, end, 0)};
}

std::string lane_text(wave& w, const operand& format, std::span<const noted_argument> noted,
                      int lane) {
  std::vector<print_argument> arguments;
  for (const noted_argument& each : noted) arguments.push_back({each.real, each.bits[lane]});
  return formatted(string_at(w, wide_value(w, format, lane)), arguments,
                   [&](std::uint64_t address) { return string_at(w, address); });
}

void print_lanes(wave& w, const operand& format) {
  for_each_lane(w.exec(), [&](int lane) {
    w.home.owner.printed.add(w.home.index, w.rank, lane_text(w, format, w.noted, lane));
  });
  w.noted.clear();
}

/// The first argument is the condition.
void fail_assertion(wave& w, const operand& format) {
  const std::vector<noted_argument> arguments = std::exchange(w.noted, {});
  if (w.exec() == 0 || arguments.empty()) return;
  const int lane = std::countr_zero(w.exec());
  const std::string message = lane_text(w, format, std::span(arguments).subspan(1), lane);
  w.stop_with(
      "assertion",
      fmt::format("`{}` is false in lane {}{}{}", string_at(w, arguments[0].bits[lane]), lane,
                  message.empty() ? "" : ": ", message),
      "follow the values in the condition back from this line; tdm::debug::printf shows them");
}

void require_whole_wave(wave& w) {
  if (w.exec() != 0 && w.exec() != ~0U) w.stop_for_inactive_lanes();
}

void require_uniform(wave& w, const operand& value) {
  const lanes<std::uint32_t> all = w.read_lanes(value);
  const int first = std::countr_zero(w.exec());
  for_each_lane(w.exec(), [&](int lane) {
    if (all[lane] == all[first]) return;
    w.stop_with("trap",
                fmt::format("the kernel trapped: all lanes of a wave must give this call the same "
                            "count, but lane {} gives {} and lane {} gives {}",
                            first, static_cast<int>(all[first]), lane, static_cast<int>(all[lane])),
                "compute it from what all lanes agree on, or take wave_max of it");
  });
}

action bind_note(const kernel_note& note) {
  const operand value = note.operands.empty() ? operand{} : note.operands[0];
  if (note.verb == "whole-wave") return require_whole_wave;
  if (note.verb == "uniform") return [=](wave& w) { require_uniform(w, value); };
  if (note.verb == "print") return [=](wave& w) { print_lanes(w, value); };
  if (note.verb == "fail") return [=](wave& w) { fail_assertion(w, value); };
  if (note.verb == "real" || note.verb == "integer") {
    return [value, real = note.verb == "real"](wave& w) {
      noted_argument& argument = w.noted.emplace_back(noted_argument{real, {}});
      for (int lane = 0; lane < lane_count; ++lane)
        argument.bits[lane] = wide_value(w, value, lane);
    };
  }
  return [note](wave& w) {
    if (w.exec() != 0) w.notify(&observer::noted, note);
  };
}

/// The last instruction before `at` that writes a vector register, in the same straight run of
/// code. Null if there is none.
instruction* writer_of(const operand& value, std::span<instruction> function, std::size_t at) {
  while (at-- > 0) {
    if (function[at].kind == instruction_kind::branch) break;
    if (std::ranges::any_of(function[at].writes, [&](const register_range& range) {
          return range.vector && range.first <= value.index &&
                 value.index < range.first + range.count;
        }))
      return &function[at];
  }
  return nullptr;
}

}  // namespace

void attach_note(std::string_view text, std::span<instruction> function, std::size_t at) {
  std::istringstream words{std::string(text)};
  kernel_note note;
  words >> note.verb;
  try {
    for (std::string word; words >> word;) note.operands.push_back(parse_operand(word));
  } catch (const std::exception&) {
    return;
  }
  constexpr std::string_view without_nop[] = {"whole-wave", "uniform", "group-mma", "group-sums",
                                              "group-fragment"};
  if (note.verb == "from-whole-wave" && !note.operands.empty()) {
    if (instruction* writer = writer_of(note.operands[0], function, at))
      writer->notes_after.emplace_back(require_whole_wave);
  } else if (note.verb == "slot-released") {
    // After a branch, the note may lie on only one of its paths.
    if (at > 0 && function[at - 1].kind != instruction_kind::branch)
      function[at - 1].notes_after.push_back(bind_note(note));
  } else if (std::ranges::count(without_nop, note.verb) != 0) {
    if (at > 0) function[at - 1].notes_after.push_back(bind_note(note));
  } else if (function[at].code.parsed.mnemonic == "s_nop") {
    function[at].run = bind_note(note);
  }
}

}  // namespace tdm::sim
