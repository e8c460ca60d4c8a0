#include "sim/hip/pinned_memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "sim/hip/state.hpp"

namespace tdm::sim::hip {
namespace {

constexpr int open_pages = PROT_READ | PROT_WRITE;
constexpr int system_scope = 3;

constexpr hazard too_early{
    "unsynchronised-host-access", "the host uses memory that a stream may still be using",
    "synchronise with the stream, or with an event that is recorded after this work, first"};

struct sigaction earlier_handler;

void on_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const std::scoped_lock lock(state().mutex);
  // Any other fault is the program's own. It happens again, under the program's own handler.
  if (!state().pinned.handle_fault(reinterpret_cast<std::uintptr_t>(fault->si_addr)))
    sigaction(SIGSEGV, &earlier_handler, nullptr);
}

void watch_faults() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction ours{};
    ours.sa_sigaction = on_fault;
    ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &ours, &earlier_handler);
  });
}

void protect(std::uint64_t address, std::uint64_t bytes, int protection) {
  mprotect(reinterpret_cast<void*>(address), bytes, protection);
}

}  // namespace

void pinned_memory::open() {
  for (auto& [address, closed] : closed_) {
    if (std::exchange(closed, false))
      protect(address, chip_.memory().find(address, 1)->size(), open_pages);
  }
  protection_.clear();
}

void pinned_memory::close() {
  open();
  const std::uint64_t page = getpagesize();
  for (auto& [address, closed] : closed_) {
    const allocation& memory = *chip_.memory().find(address, 1);
    if (chip_.unfinished(memory, {0, memory.size()}) == nullptr) continue;
    watch_faults();
    closed = true;
    for (std::uint64_t at = 0; at < memory.size(); at += page) {
      if (const access* use = chip_.unfinished(memory, {at, std::min(page, memory.size() - at)}))
        protect(address + at, page,
                protection_[address + at] = use->writes() ? PROT_NONE : PROT_READ);
    }
  }
}

bool pinned_memory::handle_fault(std::uint64_t address) {
  const std::uint64_t page = getpagesize();
  const auto closed = protection_.find(address / page * page);
  if (closed == protection_.end()) return false;
  // An access that faults on a page that can be read is a write. One to a page that cannot is taken
  // for a read, and faults again if it is not.
  const bool writes = closed->second == PROT_READ;
  protect(closed->first, page, closed->second = writes ? open_pages : PROT_READ);
  const allocation* memory = chip_.memory().find(address, 1);
  if (memory == nullptr) return true;
  const std::uint64_t offset = address - memory->address();
  const access* use = chip_.unfinished(*memory, {offset, 1});
  if (use == nullptr || (!writes && !use->writes())) return true;
  if (may_signal(*use) && use->scope == system_scope) {
    // A host that polls a flag synchronises by it.
    if (use->writes()) {
      stream_clock seen = use->launch->after;
      seen[use->launch->stream] = use->launch->number_in_stream;
      chip_.host_waits(seen);
      close();
    }
    return true;
  }
  launch_shape host;
  host.call = "the host";
  const std::string bytes = fmt::format("byte {} of {}", offset, memory->name());
  finding found = too_early.between(*use, {{}, &host}, bytes);
  found.sites.back().what = (writes ? "writes " : "accesses ") + bytes;
  chip_.report(found);
  return true;
}

}  // namespace tdm::sim::hip
