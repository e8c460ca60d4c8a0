#include "sim/check/unwritten.hpp"

namespace tdm::sim {
namespace {

/// What comes of starting with other bytes in LDS, in words. Empty if nothing does.
std::string effect_of(const launch& done, lds_contents fresh_lds) {
  options settings;
  settings.lockstep = done.settings->lockstep;
  settings.threads = done.settings->threads;
  settings.max_instructions = done.settings->max_instructions;
  reporter findings(settings.allowed);
  findings.quiet = true;
  launch again{done.shape,           &settings,    done.memory, &findings, nullptr, done.arguments,
               done.dispatch_packet, done.journal, fresh_lds};
  done.journal->undo();
  const bool finished = run_launch(again).finished;
  const std::optional<std::uint64_t> difference = done.journal->first_difference();
  done.journal->redo();
  if (!finished) return ", and the launch fails with other values there";
  return difference ? ", and the values there change " + done.memory->describe(*difference) : "";
}

}  // namespace

void judge_unwritten_reads(launch& done, bool finished) {
  if (done.unwritten_reads.empty()) return;
  std::string effect;
  // Where there is an error already, the outcome says little, and these reads may explain it.
  if (finished && !done.findings->has_recent_error()) {
    done.journal->keep_outcome();
    effect = effect_of(done, lds_contents::zeros);
    if (effect.empty()) effect = effect_of(done, lds_contents::noise);
    if (effect.empty()) return;
  }
  for (const site& where : done.unwritten_reads) {
    done.findings->add(
        {"unwritten-lds",
         severity::error,
         "LDS is read before anything has written it" + effect,
         {where},
         "write or load these bytes first; if another wave does, wait for it and pass "
         "a barrier"});
  }
}

}  // namespace tdm::sim
