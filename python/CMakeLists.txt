find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)
if(NOT TDM_HAS_TOOLS)
  message(FATAL_ERROR "tdm: the Python module needs CLI11, fmt and nlohmann-json")
endif()

# The build tree holds an importable package, whose lib/ is the build's own.
set(package "${PROJECT_BINARY_DIR}/python/tdm")
nanobind_add_module(_native NB_STATIC dense_calls.cpp gemm.cpp native.cpp weights.cpp)
target_link_libraries(_native PRIVATE tdm_checkpoint tdm_descriptors)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/lib" "${package}/lib" SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS tdm/*.py tdm/*.pyi tdm/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(name "${source}" NAME)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _native DESTINATION .)
endif()
