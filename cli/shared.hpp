// What several subcommands do with their flags.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/backend.hpp"
#include "cli/commands.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "tdm/gemm/tuning.hpp"

namespace tdm::cli {

void print(const io::json& value);
/// With `--json`, standard output holds that and nothing else.
void refuse_stdout_with_json(const std::string& path, const char* flag, bool json);

/// A problem with everything but its sizes.
gemm::problem pattern_of(const plan_flags& flags,
                         gemm::data_type default_output = gemm::data_type::bf16);
gemm::options options_of(const plan_flags& flags);
/// Empty without `--table`, so that it leaves every choice to the planner.
gemm::tuning_table table_of(const plan_flags& flags);
void apply_compiler_override(const plan_flags& flags);
backends::backend& device_of(const plan_flags& flags);

io::json to_json(const gemm::plan& chosen);

}  // namespace tdm::cli
