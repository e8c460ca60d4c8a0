#include "gemm/compile/source.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cinttypes>
#include <map>

#include "gemm/compile/compiler.hpp"
#include "gemm/compile/includes.hpp"
#include "gemm/compile/installation.hpp"
#include "gemm/io/file.hpp"
#include "tdm/error.hpp"

namespace tdm::compile {
namespace {

std::string digest_of_headers() {
  std::map<std::string, std::string> by_name;
  for (const fs::path& folder : header_folders()) {
    for (const char* part : {"tdm", "pipeline"}) {
      std::error_code absent;
      for (const auto& file : fs::recursive_directory_iterator(folder / part, absent)) {
        if (file.path().extension() == ".hpp" || file.path().extension() == ".h")
          by_name[file.path().lexically_relative(folder)] = digest(io::read_file(file.path()));
      }
    }
  }
  std::string all;
  for (const auto& [name, contents] : by_name) all += name + contents;
  return digest(all);
}

/// Reading the headers takes longer than loading a kernel, so all keys of a process share one read.
const std::string& headers_as_first_read() {
  static const std::string known = digest_of_headers();
  return known;
}

}  // namespace

const char* name_of(architecture target) {
  constexpr const char* names[] = {"gfx1250", "gfx1250-strict", "sm_90"};
  return names[static_cast<int>(target)];
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  char digits[33];
  std::snprintf(digits, sizeof digits, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digits;
}

std::string key_of(const source& what, architecture target) {
  std::string all = headers_as_first_read() + digest(what.prologue) + digest(what.function);
  std::vector<std::string> flags = code_flags(target);
  for (const std::string& flag : flags) all += digest(flag);
  std::ranges::copy(flags_from_environment(target), std::back_inserter(flags));
  all += digest(fs::path(what.file).filename().string());
  return digest(all + digests_of_includes(what.file, flags));
}

void require_unchanged_headers() {
  if (digest_of_headers() != headers_as_first_read())
    throw invalid_argument("tdm's headers have changed since this process started; start it again");
}

}  // namespace tdm::compile
