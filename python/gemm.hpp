// The parts of the native module.
#pragma once

#include <nanobind/nanobind.h>

#include <mutex>

#include "backends/backend.hpp"

namespace tdm::python {

/// A plan, and where it runs.
template <class Plan>
struct on_device {
  backends::backend* device;
  int ordinal;
  Plan chosen;
};

/// The simulator runs one call at a time.
inline std::mutex simulator_lock;

/// The class `Plan`, and the fast call for bf16 and f16.
void bind_gemm(nanobind::module_& module);
/// Calls on operands without gaps: quantised formats and experts.
void bind_dense_calls(nanobind::module_& module);
/// Checkpoints, and the host's quantiser for weights.
void bind_weights(nanobind::module_& module);

// The Python half has checked these words.
gemm::input_layout layout_named(const std::string& name);
gemm::gating gate_named(const std::string& name);
overlap overlap_named(const std::string& name);

}  // namespace tdm::python
