// Allocation, copies and fills.
#include <cstring>

#include "sim/hip/state.hpp"

using namespace tdm::sim;
using namespace tdm::sim::hip;

namespace {

/// Memory that is said to be the device's, or that starts in an allocation, must lie within one.
void check_range(const void* pointer, std::size_t bytes, bool on_device) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const address_space& memory = state().chip.memory();
  const bool checked = on_device || pointer == nullptr || memory.find(address, 1) != nullptr;
  if (bytes != 0 && checked && memory.find(address, bytes) == nullptr) {
    throw tdm::invalid_argument("a copy or fill of " + std::to_string(bytes) + " bytes at " +
                                memory.describe(address));
  }
}

stream_task copy_task(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind) {
  return [=](int /*stream*/) {
    check_range(to, bytes, kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice);
    check_range(from, bytes, kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice);
    if (bytes != 0) std::memmove(to, from, bytes);
    return hipSuccess;
  };
}

hipError_t then_wait(hipError_t status, hipStream_t stream) {
  return status == hipSuccess ? hipStreamSynchronize(stream) : status;
}

}  // namespace

hipError_t hipMalloc(void** pointer, std::size_t bytes) {
  return call([&](runtime& r) {
    refuse_during_capture("an allocation");
    if (pointer == nullptr) return hipErrorInvalidValue;
    *pointer = bytes == 0 ? nullptr : r.chip.allocate(bytes);
    return hipSuccess;
  });
}

hipError_t hipFree(void* pointer) {
  return call([&](runtime& r) {
    refuse_during_capture("freeing memory");
    if (pointer == nullptr || r.chip.free(pointer)) return hipSuccess;
    throw tdm::invalid_argument(
        "hipFree of " + r.chip.memory().describe(reinterpret_cast<std::uintptr_t>(pointer)));
  });
}

hipError_t hipHostMalloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return hipMalloc(pointer, bytes);
}
hipError_t hipMallocManaged(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return hipMalloc(pointer, bytes);
}
hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  return enqueue(stream, copy_task(to, from, bytes, kind));
}

hipError_t hipMemcpyWithStream(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind,
                               hipStream_t stream) {
  return then_wait(hipMemcpyAsync(to, from, bytes, kind, stream), stream);
}

hipError_t hipMemcpy(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind) {
  return hipMemcpyWithStream(to, from, bytes, kind, nullptr);
}

hipError_t hipMemsetAsync(void* to, int value, std::size_t bytes, hipStream_t stream) {
  return enqueue(stream, [=](int /*stream*/) {
    check_range(to, bytes, true);
    if (bytes != 0) std::memset(to, value, bytes);
    return hipSuccess;
  });
}

hipError_t hipMemset(void* to, int value, std::size_t bytes) {
  return hipMemsetAsync(to, value, bytes, nullptr);
}
