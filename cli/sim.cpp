#include "cli/shared.hpp"
#include "sim/driver/estimates.hpp"
#include "sim/driver/simulation.hpp"
#include "sim/driver/suppressions.hpp"

namespace tdm::cli {

int run_sim(const sim_flags& flags, bool json) {
  if (flags.command.empty())
    throw invalid_argument("give a program: tdm sim [OPTIONS] -- PROGRAM ARGS...");
  require_sim_files(flags, json);
  sim::options settings = flags.settings;
  settings.check = !flags.no_check && !settings.only_samples;
  if (settings.stop_on_nan && !settings.check) {
    throw invalid_argument(std::string("--stop-on-nan needs the checker; remove ") +
                           (flags.no_check ? "--no-check" : "--sample"));
  }
  if (flags.estimate) {
    settings.estimate =
        flags.timing_model.empty() ? timing_model{} : sim::read_timing_model(flags.timing_model);
  }
  settings.trace = !flags.trace.empty();
  settings.record_descriptors = !flags.descriptors.empty() || !flags.snapshot.empty();
  settings.count_conflicts = flags.summary || settings.trace;
  for (const std::string& id : flags.allow) settings.allowed.push_back(sim::allow_id(id));
  for (const std::string& file : flags.suppressions) sim::read_suppressions(file, settings.allowed);
  const bool needs_stdout = json || flags.trace == "-" || flags.descriptors == "-";

  const sim::simulation run({.command = flags.command, .output_to_stderr = needs_stdout}, settings);
  fmt::print(stderr, "{}", run.remarks());
  if (settings.trace) io::write_file(flags.trace, run.trace());
  if (!flags.descriptors.empty()) io::write_file(flags.descriptors, io::pretty(run.descriptors()));
  io::json report = run.report(flags.strict);
  if (!flags.snapshot.empty()) {
    report["snapshot"] = apply_snapshot(flags, run.descriptors(), report["status"] == fine);
    if (report["status"] == fine && report["snapshot"]["ok"] == false)
      report["status"] = check_failed;
  }
  if (flags.estimate) report["estimate"] = run.estimates();
  if (json) {
    print(report);
  } else {
    if (settings.count_conflicts) fmt::print(stderr, "{}", run.summary());
    if (flags.estimate) fmt::print(stderr, "{}", sim::estimates_table(report["estimate"]));
  }
  return report["status"];
}

}  // namespace tdm::cli
