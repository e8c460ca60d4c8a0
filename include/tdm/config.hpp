// Which target this translation unit is built for, and the attributes of a portable kernel.
//
// A HIP compiler targets gfx1250 and nvcc targets Hopper. A plain C++ compiler sees the gfx1250
// layouts and descriptors, with no device code.
#pragma once

#include <cstddef>
#include <cstdint>
// Clang's HIP wrapper of <new> needs ::malloc declared before any HIP header defines __device__.
#include <cstdlib>

/// Define it as 1 for a checked build: see docs/debugging.md.
#ifndef TDM_CHECKED
#define TDM_CHECKED 0
#endif

#if defined(__HIP__)
#define TDM_HIP 1
#define TDM_CUDA 0
#elif defined(__CUDACC__)
#define TDM_HIP 0
#define TDM_CUDA 1
#else
#define TDM_HIP 0
#define TDM_CUDA 0
#endif

/// Whether this compiler can build kernels at all.
#define TDM_GPU_COMPILER (TDM_HIP || TDM_CUDA)

/// The inline namespace of all that differs by target. Files that are built for different targets
/// then share no symbol, and can be linked into one program.
#if TDM_CUDA
#define TDM_TARGET for_hopper
#else
#define TDM_TARGET for_gfx1250
#endif

/// Whether this is the device pass for revision A0, whose target is `gfx1250-strict`.
#if defined(__gfx1250_strict__)
#define TDM_GFX1250_STRICT 1
#else
#define TDM_GFX1250_STRICT 0
#endif

/// Whether this is the device pass for either revision of gfx1250.
#if defined(__gfx1250__) || TDM_GFX1250_STRICT
#define TDM_GFX1250 1
#else
#define TDM_GFX1250 0
#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define TDM_DEVICE_PASS 1
#else
#define TDM_DEVICE_PASS 0
#endif

/// Written after a lambda's parameters. Registers that a lambda captures stay registers.
#define TDM_INLINE __attribute__((always_inline))

#if TDM_HIP
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1  // NOLINT(bugprone-reserved-identifier)
#endif
#include <hip/hip_runtime_api.h>

/// Marks a kernel.
#define TDM_KERNEL __attribute__((global))
/// Marks a function that kernels call. It is always inlined.
#define TDM_DEVICE __attribute__((device, always_inline)) inline
/// The same, for one that the host calls too.
#define TDM_HOST_DEVICE __attribute__((host, device, always_inline)) inline
/// Marks the destructor of a class that lives in kernels. Clang refuses one that is only for the
/// device wherever a constant at namespace scope is the first to name the class.
#define TDM_DEVICE_DESTRUCTOR TDM_HOST_DEVICE
/// Marks a kernel's parameter that holds a window's `argument`.
#define TDM_ARGUMENT const
/// After `TDM_KERNEL`: the most threads that the kernel is launched with. It sets how many
/// registers each may use, and `launch` refuses more.
#define TDM_THREADS(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
#define TDM_DETAIL_BOUNDS(threads, workgroups) TDM_THREADS(threads)
#if !TDM_DEVICE_PASS
/// After `TDM_KERNEL`: the kernel runs in clusters of x by y workgroups, 16 at most. HIP cannot be
/// asked whether a kernel has a cluster, so its host stub goes into a section that `launch` knows.
#define TDM_CLUSTER(x, y) __attribute__((cluster_dims(x, y, 1), section("tdm_cluster_kernels")))
#elif TDM_GFX1250
#define TDM_CLUSTER(x, y) __attribute__((cluster_dims(x, y, 1)))
#else
// Other AMD targets reject the attribute.
#define TDM_CLUSTER(x, y)
#endif

#elif TDM_CUDA
#define TDM_KERNEL __global__
#define TDM_DEVICE __device__ __forceinline__
#define TDM_HOST_DEVICE __host__ __device__ __forceinline__
#define TDM_DEVICE_DESTRUCTOR TDM_DEVICE
#define TDM_ARGUMENT const __grid_constant__
#define TDM_THREADS(n) __launch_bounds__(n)
#define TDM_DETAIL_BOUNDS(threads, workgroups) __launch_bounds__(threads, workgroups)
#define TDM_CLUSTER(x, y) __cluster_dims__(x, y, 1)

#else
#define TDM_HOST_DEVICE inline
#endif

#if TDM_DEVICE_PASS
#define TDM_UNROLL _Pragma("unroll")
#define TDM_NO_UNROLL _Pragma("unroll 1")
#else
#define TDM_UNROLL
#define TDM_NO_UNROLL
#endif

namespace tdm {

enum class target : std::uint8_t { gfx1250, hopper };

/// What a kernel may do before the kernel ahead of it in the stream has ended. Only Hopper overlaps
/// launches: on gfx1250 all three mean `none`.
enum class overlap : std::uint8_t {
  none,     ///< Nothing. It is launched as usual.
  launch,   ///< Set itself up, and prefetch weights into L2. This is always safe.
  weights,  ///< Also load weights into LDS. No kernel that is still in flight may write them.
};

inline constexpr int wave_size = 32;

}  // namespace tdm
