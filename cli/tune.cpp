#include <filesystem>

#include "cli/shared.hpp"
#include "harness/measure.hpp"

namespace tdm::cli {

int run_tune(const tune_flags& flags, bool json) {
  const std::vector<harness::listed_shape> shapes =
      harness::read_shapes(flags.shapes, pattern_of(flags));
  if (flags.out == "-")
    throw invalid_argument(
        "--out must be a file: it is saved after each shape, so that a run can resume");
  io::require_output(flags.out, io::outputs::tuning_table);
  require_output_flag("--log", flags.log, io::outputs::tuning_log, json, {flags.shapes, flags.out});
  const bool resumes = std::filesystem::exists(flags.out) && !std::filesystem::is_empty(flags.out);
  gemm::tuning_table table = resumes ? gemm::tuning_table::load(flags.out) : gemm::tuning_table{};
  backends::backend& device = device_of(flags);
  harness::require_timing(device, shapes);

  std::string log = "M,N,K,kernel,split_k,us,predicted_us,correct\n";
  int seen = 0;
  int measured = 0;
  int wrong = 0;
  for (const auto& [set, what] : shapes) {
    const std::string label =
        fmt::format("[{}/{}] {}x{}x{}", ++seen, shapes.size(), what.m, what.n, what.k);
    if (!flags.restart && table.find(what, device.model()) != nullptr) {
      fmt::print(stderr, "{}: already in the table\n", label);
      continue;
    }
    const std::vector<harness::tuning_result> results =
        harness::tune(device, what, options_of(flags), flags.candidates);
    for (const auto& [candidate, microseconds, correct] : results) {
      log += fmt::format("{},{},{},{},{},{:.3f},{:.3f},{}\n", what.m, what.n, what.k,
                         candidate.kernel_name(), candidate.splits, microseconds, candidate.cost,
                         correct);
      if (!correct) fmt::print(stderr, "{}: WRONG result from {}\n", label, describe(candidate));
      wrong += correct ? 0 : 1;
    }
    if (const harness::tuning_result& best = results.front(); best.correct) {
      table.add({device.model(), what, best.candidate.kernel_name(), best.candidate.splits,
                 best.microseconds});
      table.save(flags.out);
      ++measured;
      fmt::print(stderr, "{}: {:.2f} us with {} and {} splits, the best of {}\n", label,
                 best.microseconds, best.candidate.kernel_name(), best.candidate.splits,
                 results.size());
    }
    if (!flags.log.empty() && flags.log != "-") io::write_file(flags.log, log);
  }
  if (flags.log == "-") io::write_file("-", log);
  if (json)
    print({{"ok", wrong == 0},
           {"device", device.name()},
           {"table", flags.out},
           {"measured", measured},
           {"rows", table.rows().size()},
           {"wrong", wrong}});
  return wrong == 0 ? fine : check_failed;
}

}  // namespace tdm::cli
