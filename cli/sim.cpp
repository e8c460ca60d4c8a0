#include "cli/shared.hpp"
#include "sim/driver/simulation.hpp"

namespace tdm::cli {

int run_sim(const sim_flags& flags, bool json) {
  if (flags.command.empty())
    throw invalid_argument("give a program: tdm sim [OPTIONS] -- PROGRAM ARGS...");
  refuse_stdout_with_json(flags.trace, "--trace", json);
  refuse_stdout_with_json(flags.descriptors, "--descriptors", json);
  sim::options settings = flags.settings;
  settings.check = !flags.no_check;
  settings.trace = !flags.trace.empty();
  settings.record_descriptors = !flags.descriptors.empty();
  settings.count_conflicts = flags.summary || settings.trace;
  const bool needs_stdout = json || flags.trace == "-" || flags.descriptors == "-";

  const sim::simulation run({.command = flags.command, .output_to_stderr = needs_stdout}, settings);
  if (!run.launched_anything()) fmt::print(stderr, "tdm sim: the program launched no kernel\n");
  if (settings.trace) io::write_file(flags.trace, run.trace());
  if (settings.record_descriptors) io::write_file(flags.descriptors, io::pretty(run.descriptors()));
  if (json) {
    print(run.report(flags.strict));
  } else if (settings.count_conflicts) {
    fmt::print(stderr, "{}", run.summary());
  }
  return run.status(flags.strict);
}

}  // namespace tdm::cli
