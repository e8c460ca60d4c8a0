#include "sim/exec/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <vector>

namespace tdm::sim {
namespace {

constexpr std::uint64_t page = 4096;
constexpr std::uint64_t chunk = std::uint64_t{4} << 20;
/// Unmapped, before and after each allocation, so that an overrun does not land in a neighbour.
constexpr std::uint64_t guard = std::uint64_t{16} << 20;
constexpr std::uint64_t max_bytes = std::uint64_t{64} << 30;

/// A file of poison. Large allocations map it privately, over and over.
int poison_file() {
  static const int file = [] {
    const int created = memfd_create("tdm-poison", MFD_CLOEXEC);
    const std::vector<unsigned char> bytes(chunk, poison_byte);
    if (created < 0 || ::write(created, bytes.data(), chunk) != static_cast<ssize_t>(chunk)) {
      throw std::bad_alloc();
    }
    return created;
  }();
  return file;
}

}  // namespace

allocation::allocation(std::uint64_t bytes, std::string name, bool checked)
    : size_(bytes), reserved_(bytes + 2 * guard + page), name_(std::move(name)), checked_(checked) {
  if (bytes > max_bytes) throw std::bad_alloc();
  const int poison = poison_file();
  void* const base =
      mmap(nullptr, reserved_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<unsigned char*>(base) + guard;
  for (std::uint64_t at = 0; at < bytes; at += chunk) {
    if (mmap(data_ + at, std::min(chunk, bytes - at), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, poison, 0) == MAP_FAILED) {
      munmap(base, reserved_);
      throw std::bad_alloc();
    }
  }
}

allocation::~allocation() { munmap(data_ - guard, reserved_); }

const allocation& address_space::add(std::uint64_t bytes, std::string name, bool checked) {
  auto fresh = std::make_unique<allocation>(bytes, std::move(name), checked);
  const std::uint64_t address = fresh->address();
  return *(by_address_[address] = std::move(fresh));
}

bool address_space::remove(std::uint64_t address) { return by_address_.erase(address) != 0; }

const allocation* address_space::find(std::uint64_t at, std::uint64_t bytes) const {
  const auto after = by_address_.upper_bound(at);
  if (after == by_address_.begin()) return nullptr;
  const allocation& candidate = *std::prev(after)->second;
  return candidate.holds(at, bytes) ? &candidate : nullptr;
}

std::string address_space::describe(std::uint64_t at) const {
  for (const auto& [start, each] : by_address_) {
    if (at + guard >= start && at < start + each->size() + guard) {
      return fmt::format("offset {} of {}, which has {} bytes",
                         static_cast<std::int64_t>(at - start), each->name(), each->size());
    }
  }
  return fmt::format("address {:#x}, which is near no allocation", at);
}

}  // namespace tdm::sim
