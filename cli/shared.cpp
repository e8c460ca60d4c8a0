#include "cli/shared.hpp"

namespace tdm::cli {

void print(const io::json& value) { io::write_file("-", io::pretty(value)); }

void print_failure(const std::string& message, bool json) {
  fmt::print(stderr, "tdm: {}\n", message);
  if (json) fmt::print("{}", io::pretty({{"ok", false}, {"error", message}}));
}

void refuse_stdout_with_json(const std::string& path, const char* flag, bool json) {
  if (json && path == "-")
    throw invalid_argument(std::string(flag) +
                           " - and --json both want standard output; give a file");
  if (!path.empty()) io::require_writable(path);
}

gemm::problem pattern_of(const plan_flags& flags, gemm::data_type default_output) {
  return {
      .inputs = gemm::format_named(flags.format),
      .output = flags.out_type.empty() ? default_output : gemm::type_named(flags.out_type),
      .layout = flags.preshuffle ? gemm::input_layout::preshuffled : gemm::input_layout::row_major};
}

gemm::options options_of(const plan_flags& flags) {
  gemm::options how{.split_k = flags.split_k,
                    .batch_invariant = flags.batch_invariant,
                    .clusters = !flags.no_clusters,
                    .partials = gemm::type_named(flags.partials),
                    .kernel = flags.kernel};
  if (!flags.reduce.empty())
    how.reduce = flags.reduce == "fused" ? gemm::reduction::fused : gemm::reduction::workspace;
  if (flags.multicast) how.multicast = true;
  return how;
}

gemm::tuning_table table_of(const plan_flags& flags) {
  return flags.table.empty() ? gemm::tuning_table{} : gemm::tuning_table::load(flags.table);
}

void apply_compiler_override(const plan_flags& flags) {
  if (flags.allow_unpatched_compiler) setenv("TDM_ALLOW_UNPATCHED_COMPILER", "1", 1);
}

backends::backend& device_of(const plan_flags& flags) {
  apply_compiler_override(flags);
  // The refusal for a format that Hopper lacks needs no card.
  if (flags.device == "nvidia")
    gemm::make_plan({1, 1, 32, 1, pattern_of(flags).inputs}, {target::hopper, 1});
  return backends::open_backend(flags.device);
}

io::json to_json(const gemm::plan& chosen) {
  const gemm::problem& p = chosen.problem;
  return {{"M", p.m},
          {"N", p.n},
          {"K", p.k},
          {"batch", p.batch},
          {"format", name_of(p.inputs)},
          {"out_type", name_of(p.output)},
          {"kernel", chosen.kernel_name()},
          {"tile", {chosen.tile.m, chosen.tile.n, chosen.tile.k}},
          {"split_k", chosen.splits},
          {"reduce", chosen.splits == 1 ? "none"
                     : chosen.fused     ? "fused"
                                        : "workspace"},
          {"multicast", chosen.peers_m * chosen.peers_n > 1},
          {"cluster_size", chosen.cluster_size()},
          {"workgroups", chosen.workgroups()},
          {"launches", chosen.launches()},
          {"workspace_bytes", chosen.workspace_bytes},
          {"description", describe(chosen)}};
}

}  // namespace tdm::cli
