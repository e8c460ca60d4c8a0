// Finds the compiler for a target, and runs it.
#pragma once

#include <span>

#include "gemm/compile/installation.hpp"
#include "gemm/compile/source.hpp"

namespace tdm::compile {

/// The flags that decide the code. They are the same on every machine.
std::vector<std::string> code_flags(architecture target);

/// The flags that the compiler takes from the environment by itself, as nvcc does from
/// NVCC_APPEND_FLAGS.
std::vector<std::string> flags_from_environment(architecture target);

/// Empty if there is none. TDM_HIP_COMPILER or TDM_CUDA_COMPILER names it. The default is the one
/// that built this library, and then those in the usual places.
fs::path find_compiler(architecture target);

/// What the compiler says of its version, less the lines that name paths. `folder` is for its
/// output.
std::string ask_version(const fs::path& compiler, const fs::path& folder);

/// A source with its `key_of`.
struct keyed_source {
  source what;
  std::string key;
};

/// Builds one shared library, which exports `symbol_of` each key, and returns its bytes. The
/// sources must have the same prologue and file. `folder` is an empty one to work in. Throws
/// `invalid_argument` with the compiler's first error.
std::string build_module(const fs::path& compiler, architecture target,
                         std::span<const keyed_source> batch, const fs::path& folder,
                         bool outlasts_ctrl_c);

}  // namespace tdm::compile
