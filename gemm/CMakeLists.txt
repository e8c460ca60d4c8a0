add_subdirectory(io)

find_package(Threads REQUIRED)
find_path(TDM_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT TDM_XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "tdm: all but the headers needs xxHash's header (Debian: libxxhash-dev)")
endif()

file(RELATIVE_PATH source_from_build "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}")
get_property(workarounds GLOBAL PROPERTY TDM_HIP_HAS_WORKAROUNDS)
if(NOT workarounds)
  set(workarounds 0)
endif()
# The compiler that ./run brings lies in the build folder, and moves with it.
if(TDM_HIP_COMPILER)
  cmake_path(IS_PREFIX PROJECT_BINARY_DIR "${TDM_HIP_COMPILER}" is_in_build)
endif()
if(is_in_build)
  file(RELATIVE_PATH hip_compiler_from_build "${PROJECT_BINARY_DIR}" "${TDM_HIP_COMPILER}")
endif()
configure_file(compile/build_settings.hpp.in build_settings.hpp @ONLY)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tdm")

# Compiles kernels on demand, and keeps them.
add_library(tdm_compile STATIC compile/compiler.cpp compile/diagnostics.cpp compile/includes.cpp
  compile/installation.cpp compile/modules.cpp compile/source.cpp compile/store.cpp)
target_include_directories(tdm_compile PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(tdm_compile SYSTEM PRIVATE "${TDM_XXHASH_INCLUDE_DIR}")
target_link_libraries(tdm_compile PUBLIC tdm_io_text Threads::Threads ${CMAKE_DL_LIBS})

# The planner, the checks of a call and the host's quantiser, which need no GPU compiler.
add_library(tdm_gemm_host OBJECT
  api/aliasing.cpp api/call.cpp api/derived_calls.cpp api/kernel_sources.cpp api/quantise.cpp
  api/shuffle.cpp
  plan/correction.cpp plan/cost.cpp plan/cost_gfx1250.cpp plan/cost_hopper.cpp plan/cost_narrow.cpp
  plan/cost_prefill.cpp plan/describe.cpp plan/experts_plan.cpp plan/limits.cpp plan/names.cpp
  plan/plan.cpp plan/pruning.cpp plan/tuning.cpp)
# The planner rounds and takes roots a few thousand times, which these turn into single instructions.
target_compile_options(tdm_gemm_host PRIVATE -fno-math-errno -fno-trapping-math)
if(NOT TDM_SANITIZE)
  # With GCC, a plan that needs the correction's network takes 40 % less time at this level.
  target_compile_options(tdm_gemm_host PRIVATE $<$<CONFIG:Release>:-O3>)
endif()
target_link_libraries(tdm_gemm_host PUBLIC tdm_compile)

foreach(arch IN LISTS TDM_ARCHES)
  # All that calls the runtime. The simulator's backend links it with the stand-in.
  set(device tdm_gemm_device_${arch})
  add_library(${device} STATIC compile/loader.cpp)
  target_compile_definitions(${device} PRIVATE TDM_GEMM_CHIP=${arch})
  target_link_libraries(${device} PRIVATE tdm_compile)
  foreach(name quantise_on_device run)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.${arch}.o")
    _tdm_compile(${device} ${arch} api/${name}.hip "${object}" ${TDM_OWN_FLAGS_${arch}})
    target_sources(${device} PRIVATE "${object}")
  endforeach()

  set(library tdm_gemm_${arch})
  add_library(${library} SHARED api/c_api.cpp)
  target_compile_definitions(${library} PRIVATE
    TDM_GEMM_CHIP=${arch} TDM_GEMM_LIBRARY=tdm_gemm_${arch})
  add_library(tdm::gemm_${arch} ALIAS ${library})
  target_link_libraries(${library} PUBLIC tdm::tdm PRIVATE tdm_gemm_host ${device})
  # A process may hold the libraries of both targets. Each must call its own code.
  target_link_options(${library} PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,libcudart_static.a)
  _tdm_link_runtime(${library} ${arch})
  set_target_properties(${library} PROPERTIES EXPORT_NAME gemm_${arch})
  # This is the version of the C interface, which only grows. A wheel cannot hold symbolic links.
  if(NOT SKBUILD)
    set_target_properties(${library} PROPERTIES SOVERSION 1)
  endif()
  install(TARGETS ${library} EXPORT tdm DESTINATION lib)
endforeach()

if(NOT TDM_ARCHES)
  return()
endif()

# tdm::gemm is the gfx1250 library, or the Hopper one if that is the only one.
list(GET TDM_ARCHES 0 arch)
add_library(tdm_gemm INTERFACE)
add_library(tdm::gemm ALIAS tdm_gemm)
target_link_libraries(tdm_gemm INTERFACE tdm_gemm_${arch})
set_target_properties(tdm_gemm PROPERTIES EXPORT_NAME gemm)
install(TARGETS tdm_gemm EXPORT tdm)

# The pack with which an installed tree runs every plan where there is no compiler.
if(TDM_HAS_GFX1250)
  get_property(packed GLOBAL PROPERTY TDM_HIP_TARGET_FLAGS)
  list(TRANSFORM packed REPLACE "--offload-arch=" "")
endif()
if(TDM_HAS_HOPPER)
  list(APPEND packed sm_90)
endif()
add_executable(tdm_fill_own_pack api/fill_own_pack.cpp)
target_link_libraries(tdm_fill_own_pack PRIVATE tdm_gemm_host)
set_target_properties(tdm_fill_own_pack PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
set(pack "${PROJECT_BINARY_DIR}/lib/tdm/pack")
# It compiles only what the pack lacks, so it can run in every build. The pack follows the settings
# at the time of configuring, whatever the environment of a later build is.
add_custom_target(tdm_pack ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=TDM_HIP_FLAGS --unset=TDM_CUDA_FLAGS --unset=TDM_PACKS
    --unset=TDM_HIP_COMPILER --unset=TDM_CUDA_COMPILER "TDM_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache"
    "NVCC_PREPEND_FLAGS=$ENV{NVCC_PREPEND_FLAGS}" "NVCC_APPEND_FLAGS=$ENV{NVCC_APPEND_FLAGS}"
    "CCC_OVERRIDE_OPTIONS=$ENV{CCC_OVERRIDE_OPTIONS}"
    $<TARGET_FILE:tdm_fill_own_pack> "${pack}" ${packed}
  DEPENDS tdm_fill_own_pack COMMENT "Filling the pack of stand-in kernels" VERBATIM)
# ./run builds only what it needs, so the pack may be absent or old when a user installs.
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${CMAKE_BINARY_DIR}\"
  --target tdm_pack COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY "${pack}" DESTINATION lib/tdm)
