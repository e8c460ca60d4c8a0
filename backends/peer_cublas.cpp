#include <cublasLt.h>
#include <cublas_v2.h>

#include <memory>

#include "backends/peer.hpp"

namespace tdm::backends {
namespace {

constexpr std::size_t workspace_bytes = std::size_t{32} << 20;  // What NVIDIA advises for Hopper.
constexpr int suggestions = 8;
constexpr float one = 1;
constexpr float zero = 0;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw device_error(std::string("cuBLAS: ") + cublasGetStatusString(status));
}

struct handles {
  cublasHandle_t plain{};
  cublasLtHandle_t light{};
  void* workspace = nullptr;

  handles() {
    check(cublasCreate(&plain));
    check(cublasLtCreate(&light));
    if (cudaMalloc(&workspace, workspace_bytes) != cudaSuccess)
      throw device_error("no memory for cuBLAS's workspace");
  }
};

/// cuBLAS is column-major, so it computes C^T = B * A^T.
struct description {
  cublasLtMatmulDescOpaque_t product{};
  cublasLtMatrixLayoutOpaque_t a{}, b{}, c{};

  description(const gemm::problem& p, cudaDataType type) {
    const cublasOperation_t transposed = CUBLAS_OP_T;
    check(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    check(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                         sizeof transposed));
    check(cublasLtMatrixLayoutInit(&b, type, p.k, p.n, p.k));
    check(cublasLtMatrixLayoutInit(&a, type, p.k, p.m, p.k));
    check(cublasLtMatrixLayoutInit(&c, type, p.n, p.m, p.n));
  }
};

}  // namespace
}  // namespace tdm::backends

extern "C" __attribute__((visibility("default"))) void tdm_peer_gemms(
    const tdm::gemm::problem& what, std::vector<tdm::backends::peer_gemm>& gemms) {
  using namespace tdm::backends;
  static const handles s;
  const cudaDataType type = what.output == tdm::gemm::data_type::f16 ? CUDA_R_16F : CUDA_R_16BF;
  const auto m = static_cast<int>(what.m);
  const auto n = static_cast<int>(what.n);
  const auto k = static_cast<int>(what.k);
  gemms.emplace_back([=](const void* a, const void* b, void* c, void* stream) {
    check(cublasSetStream(s.plain, static_cast<cudaStream_t>(stream)));
    check(cublasSetWorkspace(s.plain, s.workspace, workspace_bytes));
    check(cublasGemmEx(s.plain, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, b, type, k, a, type, k,
                       &zero, c, type, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
  });

  const auto d = std::make_shared<description>(what, type);
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference));
  check(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_bytes, sizeof workspace_bytes));
  cublasLtMatmulHeuristicResult_t results[suggestions];
  int count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(s.light, &d->product, &d->b, &d->a, &d->c, &d->c,
                                       &preference, suggestions, results, &count));
  for (int i = 0; i < count; ++i) {
    gemms.emplace_back(
        [d, algorithm = results[i].algo](const void* a, const void* b, void* c, void* stream) {
          check(cublasLtMatmul(s.light, &d->product, &one, b, &d->b, a, &d->a, &zero, c, &d->c, c,
                               &d->c, &algorithm, s.workspace, workspace_bytes,
                               static_cast<cudaStream_t>(stream)));
        });
  }
}
