// The GEMMs that ours is timed against. They live in a module of their own, which links cuBLAS.
#pragma once

#include <functional>
#include <vector>

#include "tdm/gemm/plan.hpp"

namespace tdm::backends {

using peer_gemm = std::function<void(const void* a, const void* b, void* c, void* stream)>;

/// First `cublasGemmEx`, as `torch.mm` calls it; then each algorithm that cuBLASLt suggests.
using peer_factory = void (*)(const gemm::problem& what, std::vector<peer_gemm>& gemms);

}  // namespace tdm::backends
