// Catches the host touching pinned or managed memory that a stream may still be using.
//
// The simulator has finished such work already, so the host would see the right bytes. The pages
// that the work touches are therefore closed until the host has waited for it.
#pragma once

#include "sim/device.hpp"

namespace tdm::sim::hip {

class pinned_memory {
 public:
  explicit pinned_memory(device& chip) : chip_(chip) {}

  void add(const allocation& memory) { closed_[memory.address()] = false; }
  void remove(const void* pointer) { closed_.erase(reinterpret_cast<std::uintptr_t>(pointer)); }

  /// Before the simulator itself touches memory.
  void open();
  /// After the work of a stream, or a wait for it.
  void close();
  /// Judges a fault at an address, and opens its page. False if that page was not closed here.
  bool handle_fault(std::uint64_t address);

 private:
  device& chip_;
  std::map<std::uint64_t, bool> closed_;     ///< By allocation, whether some of its pages are.
  std::map<std::uint64_t, int> protection_;  ///< Of each closed page.
};

}  // namespace tdm::sim::hip
