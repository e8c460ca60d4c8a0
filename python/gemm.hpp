#pragma once

#include <nanobind/nanobind.h>

namespace tdm::python {

/// Adds the classes `Plan` and `Call`, which python/tdm/_native.pyi describes.
void bind_gemm(nanobind::module_& module);

}  // namespace tdm::python
