#include "cli/shared.hpp"
#include "harness/gemm_job.hpp"

namespace tdm::cli {
namespace {

gemm::rounding rounding_of(const gemm_flags& flags) {
  using gemm::scale_rule;
  return {flags.scale_rule == "ocp"    ? scale_rule::ocp
          : flags.scale_rule == "even" ? scale_rule::even
                                       : scale_rule::round_up,
          flags.ties == "away" ? gemm::tie_rule::away_from_zero : gemm::tie_rule::to_even};
}

std::string error_line(const harness::error_summary& error, std::size_t elements) {
  const bool sampled = static_cast<std::size_t>(error.checked) < elements;
  return fmt::format("max {:.3g}, relative {:.3g}, against float64{}: {}", error.max_abs,
                     error.relative,
                     sampled ? fmt::format(" on {} of {} elements", error.checked, elements) : "",
                     error.wrong != 0     ? fmt::format("FAIL, {} elements are off", error.wrong)
                     : error.max_abs == 0 ? "exact"
                                          : "ok");
}

}  // namespace

int run_gemm(const gemm_flags& flags, bool json) {
  if (flags.shape.empty() && (flags.a.empty() || flags.b.empty()))
    throw invalid_argument("give --shape MxNxK, or both --a and --b");
  refuse_stdout_with_json(flags.out, "--out", json);
  gemm::problem what = pattern_of(flags);
  harness::gemm_inputs inputs;
  if (flags.shape.empty()) {
    inputs = harness::read_inputs(flags.a, flags.b, flags.bias, what);
  } else {
    what = harness::parse_shape(flags.shape, what);
    what.batch = flags.batch;
  }
  const gemm::tuning_table table = table_of(flags);
  backends::backend& device = device_of(flags);
  const gemm::plan chosen = table.make_plan(what, device.model(), options_of(flags));
  if (!flags.shape.empty()) inputs = harness::random_inputs(what, flags.seed, flags.integers);

  const harness::gemm_outcome outcome =
      harness::run_gemm(device, chosen, std::move(inputs), rounding_of(flags));
  const harness::error_summary& error = outcome.error;
  if (!flags.out.empty())
    io::write_file(flags.out, io::to_npy(outcome.c, what.output == gemm::data_type::f16));
  if (json) {
    io::json report{{"ok", error.wrong == 0},
                    {"device", device.name()},
                    {"simulated", device.simulated()},
                    {"plan", to_json(chosen)},
                    {"error",
                     {{"max_abs", error.max_abs},
                      {"relative", error.relative},
                      {"checked", error.checked},
                      {"wrong", error.wrong}}}};
    if (flags.explain) report["why"] = explain(chosen);
    print(report);
  } else {
    fmt::print(flags.out == "-" ? stderr : stdout,
               "device:  {}\nproblem: {}{}x{}x{}, {} in, {} out\nplan:    {}\n{}error:   {}\n",
               device.name(), what.batch > 1 ? fmt::format("{} of ", what.batch) : "", what.m,
               what.n, what.k, flags.format, name_of(what.output), describe(chosen),
               flags.explain ? explain(chosen) : "", error_line(error, outcome.c.values.size()));
  }
  return error.wrong == 0 ? fine : check_failed;
}

}  // namespace tdm::cli
