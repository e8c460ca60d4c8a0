#include "sim/check/finding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "sim/exec/launch.hpp"

namespace tdm::sim {
namespace {

bool is_library(const source_frame& frame) {
  constexpr std::string_view folders[] = {"include/tdm/", "include/pipeline/", "include/c++/",
                                          "include/hip/", "lib/clang/"};
  // The GEMM's headers hold kernels, not plumbing.
  return frame.file.find("include/tdm/gemm/") == std::string::npos &&
         std::ranges::any_of(folders, [&](std::string_view folder) {
           return frame.file.find(folder) != std::string::npos;
         });
}

/// Relative to the working directory if it lies below it, so that reports compare across machines.
std::string short_path(const std::string& file) {
  std::error_code ignored;
  const auto whole = std::filesystem::path(file).lexically_normal();
  const auto relative = whole.lexically_relative(std::filesystem::current_path(ignored));
  return relative.empty() || *relative.begin() == ".." ? whole.string() : relative.string();
}

std::string place_of(const site& where) {
  std::string source = user_source(*where.launch, *where.at);
  if (!source.empty()) return source;
  return fmt::format("+{:#x} (build with -g for the source line)",
                     where.at->code.address - where.launch->kernel->entry);
}

std::string to_text(const finding& found) {
  std::string text =
      fmt::format("tdm sim: {} [{}] {}\n", name_of(found.level), found.id, found.message);
  const launch_shape* named = nullptr;
  for (const site& where : found.sites) {
    if (std::exchange(named, where.launch) != where.launch) {
      text += fmt::format("  in {}\n", where.launch->kernel->name);
    }
    text += fmt::format("  workgroup ({}) wave {}, after {} barrier{}{}{}\n    at {}: {}\n",
                        fmt::join(where.workgroup, ","), where.wave, where.barriers_passed,
                        where.barriers_passed == 1 ? "" : "s", where.what.empty() ? "" : ", ",
                        where.what, place_of(where), where.at->code.parsed.mnemonic);
  }
  return text + fmt::format("  fix: {}\n", found.fix);
}

}  // namespace

std::string user_source(const launch_shape& launch, const instruction& at) {
  const std::vector<source_frame> frames = launch.code->object().source_of(at.code.address);
  if (frames.empty()) return {};
  const auto own = std::ranges::find_if_not(frames, is_library);
  const source_frame& frame = own == frames.end() ? frames.back() : *own;
  return fmt::format("{}:{}", short_path(frame.file), frame.line);
}

bool reporter::is_new(std::string_view id, const instruction* one, const instruction* other) {
  const std::scoped_lock lock(mutex_);
  if (asked_.contains(std::tuple(id, one, other))) return false;
  asked_.emplace(id, one, other);
  return true;
}

void reporter::add(const finding& found) {
  std::set<std::string> lines;
  for (const site& where : found.sites)
    lines.insert(where.launch->kernel->symbol + place_of(where));
  const std::scoped_lock lock(mutex_);
  if (found.level == severity::error) ++errors_;
  if (found.sites.empty()) lines.insert(found.message);
  if (!places_.insert(fmt::format("{} {}", found.id, fmt::join(lines, " "))).second) return;
  recent_.push_back(found);
  std::fflush(stdout);
  std::fputs(to_text(found).c_str(), stderr);
}

std::vector<finding> reporter::take() {
  const std::scoped_lock lock(mutex_);
  asked_.clear();
  return std::exchange(recent_, {});
}

}  // namespace tdm::sim
