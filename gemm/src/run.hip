// The host side of a call, and the kernels that all formats share.
#include <map>
#include <mutex>

#include "gemm/src/prebuilt.hpp"
#include "tdm/gemm/detail/launch.hpp"
#include "tdm/gemm/detail/workspace_reduce.hpp"

namespace tdm::gemm {
namespace detail {
namespace {

constexpr int quantise_waves = 4;

TDM_KERNEL
TDM_THREADS(quantise_waves * wave_size) void quantise_kernel(quantiser how, quantise_arguments data, std::int64_t blocks) {
  constexpr std::int64_t threads = std::int64_t{quantise_waves} * wave_size;
  for (std::int64_t block = workgroup_id().x * threads + thread_id(); block < blocks; block += grid_size().x * threads) {
    quantise_block(how, data, block);
  }
}

template <int... Index>
bool run_if_prebuilt(const plan& chosen, const arguments& data, workspace scratch, void* stream,
                     std::integer_sequence<int, Index...> /*all*/) {
  return ((chosen.problem.inputs == prebuilt_formats[Index].format && (run_prebuilt<Index>(chosen, data, scratch, stream), true)) || ...);
}

}  // namespace

call prepare(const plan& chosen, const arguments& data, workspace scratch, void* stream) {
  if (chosen.device != current_device()) {
    throw invalid_argument("the plan was made for another device, with " + std::to_string(chosen.device.compute_units) +
                           " compute units; make it with current_device()");
  }
  if (data.alpha != 1 || data.activation != activation::none || data.residual.data != nullptr ||
      chosen.problem.gate != gating::none || chosen.problem.layout == input_layout::kn) {
    throw invalid_argument("no kernel takes alpha, an activation, a gate, a residual or B as [K,N]");
  }
  const operands stored = checked_operands(chosen, data, scratch);
  const problem& p = chosen.problem;
  const int m = static_cast<int>(p.m);
  const int n = static_cast<int>(p.n);
  const bool whole_quads = (p.n | stored.c.pitch[0] | stored.c.pitch[1]) % 4 == 0 &&
                           reinterpret_cast<std::uintptr_t>(data.c.data) % (std::size_t{4} * size_of(p.output)) == 0;
  const std::int64_t pitch = partial_pitch(n);
  return {chosen, data, stored,
          {data.c.data, stored.c.pitch[1], stored.c.pitch[0], m, n, p.output, whole_quads, data.bias.type, data.bias.data,
           data.bias.batch_pitch, data.a_factor, data.b_factor},
          {scratch.data, pitch, pitch * m, m, n, chosen.partials, true, data_type::f32, nullptr, 0, nullptr, nullptr},
          static_cast<stream_t>(stream)};
}

void reduce_partials(const call& what) {
  const plan& chosen = what.chosen;
  if (chosen.launches() == 1) return;
  const std::int64_t in_row = ceil_div(chosen.problem.n, 4 * wave_size);
  const auto strips = static_cast<int>(chosen.problem.batch * chosen.problem.m * in_row);
  const auto kernel = chosen.partials == data_type::bf16 ? reduce_kernel<bf16> : reduce_kernel<float>;
  const dim3 grid(ceil_div(strips, reduce_waves));
#if TDM_CUDA
  // It starts while the main kernel runs, and waits for that inside.
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, dim3(reduce_waves * wave_size), 0, what.stream, &early, 1};
  check(cudaLaunchKernelEx(&config, kernel, what.partials, what.c, chosen.splits, strips, divisor(in_row), divisor(chosen.problem.m)),
        "launching the reduction");
#else
  launch(kernel, {grid, reduce_waves, 0, what.stream}, what.partials, what.c, chosen.splits, strips, divisor(in_row), divisor(chosen.problem.m));
#endif
}

#if TDM_CUDA
namespace {

/// Sets the kernel's attributes on first use, and returns how many of its clusters fit on the chip.
int resident_clusters(const void* kernel, const cudaLaunchConfig_t& config) {
  static std::mutex mutex;
  static std::map<std::tuple<int, const void*, unsigned>, int> known;
  int device = 0;
  check(cudaGetDevice(&device), "no usable GPU");
  const std::scoped_lock lock(mutex);
  int& clusters = known[{device, kernel, config.gridDim.x}];
  if (clusters != 0) return clusters;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(config.dynamicSmemBytes)),
        "reserving shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1), "allowing large clusters");
  check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "sizing the grid");
  if (clusters == 0) {
    throw invalid_argument("this device has no room for a cluster of " + std::to_string(config.gridDim.x) +
                           "; plan with a lower split_k, or without clusters");
  }
  return clusters;
}

}  // namespace

void launch_on_hopper(const call& what, const void* kernel, void** arguments, int lds_bytes, bool persistent) {
  const auto size = static_cast<unsigned>(what.chosen.cluster_size());
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {size, 1, 1};
  cudaLaunchConfig_t config{dim3(size), dim3(what.chosen.tile.waves() * wave_size), static_cast<std::size_t>(lds_bytes), what.stream, &cluster, 1};
  const std::int64_t resident = resident_clusters(kernel, config);
  const std::int64_t clusters = what.chosen.workgroups() / size;
  config.gridDim.y = static_cast<unsigned>(persistent ? min(clusters, resident) : clusters);
  config.numAttrs = size > 1 ? 1 : 0;
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launching the GEMM");
}
#endif

}  // namespace detail

device_model current_device() {
  require_supported_device();
  const device_properties& device = tdm::current_device();
#if TDM_HIP && !TDM_COMPILER_HAS_WORKAROUNDS
  if (device.name != "tdm simulator" && std::getenv("TDM_ALLOW_UNPATCHED_COMPILER") == nullptr) {
    throw invalid_argument(
        "these kernels were built by a compiler that lacks gfx1250's errata workarounds (" __clang_version__
        "). Build with ROCm's compiler or clang 23, or set TDM_ALLOW_UNPATCHED_COMPILER=1 and risk a hang");
  }
#endif
  return {current_target, device.compute_units};
}

void run(const plan& chosen, const arguments& data, workspace scratch, void* stream) {
  constexpr int formats = TDM_HIP ? static_cast<int>(std::size(detail::prebuilt_formats)) : 2;
  if (!detail::run_if_prebuilt(chosen, data, scratch, stream, std::make_integer_sequence<int, formats>{})) {
    throw invalid_argument(name_of(chosen.problem.inputs) + " has no prebuilt kernels; build them with run_as in tdm/gemm/kernels.hpp");
  }
}

void quantise_on_device(const quantiser& how, const quantise_arguments& data, void* stream) {
  using namespace detail;
  current_device();
  const std::int64_t blocks = checked_blocks(how, data);
  const auto groups = static_cast<unsigned>(min<std::int64_t>(ceil_div(blocks, quantise_waves * wave_size), 65536));
  launch(quantise_kernel, {dim3(groups), quantise_waves, 0, static_cast<stream_t>(stream)}, how, data, blocks);
}

}  // namespace tdm::gemm
