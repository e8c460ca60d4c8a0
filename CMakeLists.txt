cmake_minimum_required(VERSION 3.22)
file(STRINGS include/tdm/version.hpp version REGEX "TDM_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(tdm VERSION ${version} LANGUAGES CXX)

# As part of another project, tdm is only its headers unless more is asked for.
option(TDM_BUILD_GFX1250 "The GEMM for gfx1250" ${PROJECT_IS_TOP_LEVEL})
option(TDM_BUILD_HOPPER "The GEMM for Hopper" ${PROJECT_IS_TOP_LEVEL})
option(TDM_BUILD_TOOLS "The tdm program" ${PROJECT_IS_TOP_LEVEL})
option(TDM_BUILD_SIMULATOR "The simulator and tdm isa, which need LLVM" ${TDM_BUILD_TOOLS})
option(TDM_BUILD_TESTS "Tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(TDM_BUILD_PYTHON "The Python module" OFF)
option(TDM_REQUIRE_PARTS "Fail if a part that is on lacks its toolchain" OFF)
set(TDM_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/tdmKernels.cmake)
include(cmake/parts.cmake)

find_path(TDM_HANA_INCLUDE_DIR boost/hana.hpp)
if(NOT TDM_HANA_INCLUDE_DIR)
  message(FATAL_ERROR "tdm needs the headers of Boost.Hana (Debian: libboost-dev)")
endif()
add_library(tdm_headers INTERFACE)
add_library(tdm::tdm ALIAS tdm_headers)
set_target_properties(tdm_headers PROPERTIES EXPORT_NAME tdm)
target_compile_features(tdm_headers INTERFACE cxx_std_20)
target_include_directories(tdm_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/gemm/include>" "$<INSTALL_INTERFACE:include>")
target_include_directories(tdm_headers SYSTEM INTERFACE "$<BUILD_INTERFACE:${TDM_HANA_INCLUDE_DIR}>")

# The build tree is laid out as an installed one, so the program finds its modules in either.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake reserves room in the search path with empty entries, which mean the working folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# The host sources of a target are compiled together. Most of the compiler's time goes into templates
# that they share, and so is then spent only once.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()
# By default, GCC starts to collect its own garbage at 128 MB, which slows such large batches.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>)
if(TDM_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${TDM_SANITIZE};-fno-sanitize-recover=all;-O0>")
  add_link_options(-fsanitize=${TDM_SANITIZE})
endif()

# What the project's own sources are built with.
add_library(tdm_internal INTERFACE)
target_link_libraries(tdm_internal INTERFACE tdm::tdm)
target_include_directories(tdm_internal INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_options(tdm_internal INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
set(TDM_OWN_FLAGS_gfx1250 -Wall -Wextra -fvisibility=hidden)
set(TDM_OWN_FLAGS_hopper -Xcompiler=-fvisibility=hidden)

function(tdm_own_kernels target arch)
  tdm_target_kernels(${target} ARCH ${arch} SOURCES ${ARGN} OPTIONS ${TDM_OWN_FLAGS_${arch}})
endfunction()

# A module or helper program that the tdm program loads or runs.
function(tdm_companion target file)
  set(folder "${PROJECT_BINARY_DIR}/lib/tdm")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY "${folder}" RUNTIME_OUTPUT_DIRECTORY "${folder}")
  install(TARGETS ${target} DESTINATION lib/tdm)
  set_property(GLOBAL APPEND PROPERTY TDM_COMPANIONS ${target})
endfunction()

# Everything but the benchmarks and the self-test, which take a tenth of the build.
function(tdm_add_quick_tests_target)
  add_custom_target(tdm_for_quick_tests)
  set(folders "${PROJECT_SOURCE_DIR}")
  while(folders)
    list(POP_FRONT folders folder)
    get_directory_property(below DIRECTORY "${folder}" SUBDIRECTORIES)
    list(FILTER below EXCLUDE REGEX "/(bench|selftest|listing)$")
    list(APPEND folders ${below})
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    list(FILTER targets EXCLUDE REGEX "^tdm_for_")
    if(targets)
      add_dependencies(tdm_for_quick_tests ${targets})
    endif()
  endwhile()
endfunction()

if(TDM_ARCHES OR TDM_HAS_TOOLS)
  add_subdirectory(gemm)
endif()
if(TDM_HAS_SIMULATOR)
  add_subdirectory(sim)
  target_link_libraries(tdm_sim PRIVATE tdm_end_with_parent)
endif()
if(TDM_HAS_TOOLS)
  add_subdirectory(tools)
endif()
if(TDM_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TDM_HAS_TESTS)
  enable_testing()
  # The tests keep their kernels in the build folder, and leave the user's cache alone.
  set(TDM_TEST_CACHE "TDM_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache")
  # Nothing below is installed, and it all finds its libraries in the build tree.
  set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
  include(cmake/precompiled_headers.cmake)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
  tdm_add_quick_tests_target()
endif()
include(cmake/package.cmake)
