# Precompiles the standard headers for the gfx1250 tests and examples, which halves the time of a small
# source. tdm's own headers are left out, since a source may define TDM_CHECKED and the like before them.

set(standard_headers algorithm array bit cmath concepts cstdio cstring functional limits map numeric
  optional random span stdexcept string string_view tuple utility vector
  boost/hana/basic_tuple.hpp boost/hana/count_if.hpp boost/hana/find_if.hpp)

# Clang compiles a source once for the host and once for the device, and each needs a file of its own.
function(tdm_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;FLAGS")
  set(TDM_FLAGS_OF_${name} ${arg_FLAGS} PARENT_SCOPE)
  # A compiler that builds for two revisions of the chip would need a file for each, and -Wp
  # splits a path at its commas.
  get_property(revisions GLOBAL PROPERTY TDM_HIP_TARGET_FLAGS)
  if(NOT TDM_HAS_GFX1250 OR NOT revisions STREQUAL "--offload-arch=gfx1250"
      OR PROJECT_BINARY_DIR MATCHES ",")
    return()
  endif()
  set(stem "${PROJECT_BINARY_DIR}/precompiled/${name}")
  list(JOIN arg_HEADERS ">\n#include <" text)
  file(CONFIGURE OUTPUT "${stem}.hpp" CONTENT "#include <${text}>\n")

  set(target tdm_precompiled_${name})
  add_custom_target(${target} DEPENDS "${stem}.host.pch" "${stem}.device.pch")
  get_property(includes TARGET GTest::gtest PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  set_property(TARGET ${target} PROPERTY INCLUDE_DIRECTORIES "${TDM_HANA_INCLUDE_DIR}" ${includes})
  set(using ${arg_FLAGS})
  foreach(side host device)
    set(file "${stem}.${side}.pch")
    # The driver names a file for the dependencies only when it compiles for the host.
    _tdm_compile(${target} gfx1250 "${stem}.hpp" "${file}" ${TDM_OWN_FLAGS_gfx1250} ${arg_FLAGS}
      --cuda-${side}-only -S -Xclang -emit-pch -Xclang -fpch-instantiate-templates
      -Xarch_device "-Wp,-dependency-file,${file}.d"
      -Wno-unused-command-line-argument)
    list(APPEND using -Xarch_${side} "-Wp,-include-pch,${file}")
  endforeach()
  set(TDM_FLAGS_OF_${name} ${using} PARENT_SCOPE)
endfunction()

tdm_precompile(standard HEADERS ${standard_headers})
# The host code of these tests is mostly GoogleTest's macros, which take long to optimise.
get_property(options TARGET GTest::gtest PROPERTY INTERFACE_COMPILE_OPTIONS)
tdm_precompile(googletest HEADERS ${standard_headers} gtest/gtest.h FLAGS ${options} -Xarch_host -O0)

# `tdm_own_kernels` with one of the two sets of headers above.
function(tdm_test_kernels target arch headers)
  if(arch STREQUAL "gfx1250")
    list(APPEND TDM_OWN_FLAGS_gfx1250 ${TDM_FLAGS_OF_${headers}})
    if(TARGET tdm_precompiled_${headers})
      add_dependencies(${target} tdm_precompiled_${headers})
    endif()
  endif()
  tdm_own_kernels(${target} ${arch} ${ARGN})
endfunction()
