#include "cli/shared.hpp"

namespace tdm::cli {

int run_isa(const isa::request& request) {
  if (request.what == isa::request::verb::report)
    refuse_stdout_with_json(request.rules, "--write-rules", request.json);
  // A module of its own, so that other commands never load LLVM.
  return reinterpret_cast<isa::entry_point>(
             backends::companion_function("isa.so", "tdm_isa", "LLVM 22"))(request)
             ? fine
             : check_failed;
}

}  // namespace tdm::cli
