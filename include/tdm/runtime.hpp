// The few host calls that a portable program needs, over HIP or CUDA. Each throws on failure.
#pragma once

#include "tdm/config.hpp"

#if TDM_HIP || TDM_CUDA
#include <memory>
#include <type_traits>
#include <vector>

#include "tdm/error.hpp"
#include "tdm/limits.hpp"

/// The runtime's own name: `TDM_RUNTIME(Malloc)` is `hipMalloc` or `cudaMalloc`.
#if TDM_HIP
#define TDM_RUNTIME(name) hip##name
#else
#include <cuda_runtime.h>
#define TDM_RUNTIME(name) cuda##name
#endif

namespace tdm {

using stream_t = TDM_RUNTIME(Stream_t);

inline constexpr target current_target = TDM_HIP ? target::gfx1250 : target::hopper;

/// Throws `device_error` unless a runtime call succeeded.
inline void check(TDM_RUNTIME(Error_t) status, std::string_view what) {
  if (status == TDM_RUNTIME(Success)) return;
  static_cast<void>(TDM_RUNTIME(GetLastError)());
  throw device_error(std::string(what) + ": " + TDM_RUNTIME(GetErrorString)(status));
}

struct device_properties {
  std::string name;
  std::string architecture;  ///< "gfx1250", "sm_90" and so on.
  int compute_units = 0;
};

/// Of the calling thread's current device.
inline const device_properties& current_device() {
  thread_local int known = -1;
  thread_local device_properties found;
  int ordinal = 0;
  check(TDM_RUNTIME(GetDevice)(&ordinal), "no usable GPU");
  if (ordinal == known) return found;
#if TDM_HIP
  hipDeviceProp_t all{};
  check(hipGetDeviceProperties(&all, ordinal), "no usable GPU");
  const std::string full = all.gcnArchName;
  found = {all.name, full.substr(0, full.find(':')), all.multiProcessorCount};
#else
  cudaDeviceProp all{};
  check(cudaGetDeviceProperties(&all, ordinal), "no usable GPU");
  found = {all.name, "sm_" + std::to_string(all.major * 10 + all.minor), all.multiProcessorCount};
#endif
  known = ordinal;
  return found;
}

/// Throws unless the current device is the one that this code moves tensors on.
inline void require_supported_device() {
  const device_properties& device = current_device();
  const std::string needed = TDM_HIP ? "gfx1250" : "sm_90";
  if (device.architecture != needed) {
    throw invalid_argument("the device, " + device.name + ", is a " + device.architecture +
                           "; tdm kernels need a " + needed + ", or run them under `tdm sim`");
  }
}

inline void synchronize() { check(TDM_RUNTIME(DeviceSynchronize)(), "a kernel failed"); }

/// Device memory that frees itself. Fresh memory holds no defined value.
template <class T>
class device_array {
 public:
  explicit device_array(std::size_t count) : size_(count) {
    void* memory = nullptr;
    check(TDM_RUNTIME(Malloc)(&memory, bytes()),
          "allocating " + std::to_string(bytes()) + " bytes");
    data_.reset(static_cast<T*>(memory));
  }

  explicit device_array(const std::vector<T>& values) : device_array(values.size()) {
    check(TDM_RUNTIME(Memcpy)(data(), values.data(), bytes(), TDM_RUNTIME(MemcpyHostToDevice)),
          "copying to the device");
  }

  /// Waits for the device, and copies everything back.
  [[nodiscard]] std::vector<T> to_host() const {
    synchronize();
    std::vector<T> values(size_);
    check(TDM_RUNTIME(Memcpy)(values.data(), data(), bytes(), TDM_RUNTIME(MemcpyDeviceToHost)),
          "copying from the device");
    return values;
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }

 private:
  struct release {
    void operator()(T* memory) const { static_cast<void>(TDM_RUNTIME(Free)(memory)); }
  };
  std::unique_ptr<T, release> data_;
  std::size_t size_;
};

struct launch_config {
  dim3 grid{1};  ///< In workgroups; a whole number of the kernel's clusters.
  int waves = 1;
  std::size_t lds_bytes = 0;  ///< What `shared<T>()` uses.
  stream_t stream = nullptr;
};

namespace detail {

inline void check_launch(const launch_config& config) {
  require_supported_device();
  require_range("waves", config.waves, 1, limits::max_waves);
  require_range("lds_bytes", config.lds_bytes, 0,
                TDM_HIP ? limits::gfx1250_lds_bytes : limits::hopper_lds_bytes);
  // HIP counts a grid in threads, 32 bits to an axis.
  require_range("grid.x", config.grid.x, 1,
                TDM_HIP ? UINT32_MAX / (config.waves * wave_size) : INT32_MAX);
  // A gfx1250 launch past this limit is reported to run, and to give wrong results.
  require_range("grid.y", config.grid.y, 1, 65535);
  require_range("grid.z", config.grid.z, 1, 65535);
}

}  // namespace detail

/// Checks the device and the configuration, and queues a kernel.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), const launch_config& config,
            const std::type_identity_t<Parameters>&... arguments) {
  detail::check_launch(config);
  const auto* const entry = reinterpret_cast<const void*>(kernel);
#if TDM_CUDA
  check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(config.lds_bytes)),
        "reserving shared memory");
#endif
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  check(TDM_RUNTIME(LaunchKernel)(entry, config.grid, dim3(config.waves * wave_size), pointers,
                                  config.lds_bytes, config.stream),
        "launching a kernel");
}

}  // namespace tdm
#endif
