# What a user sees from outside: the program, the compiler's messages and the Python module.
find_package(Python 3.10 COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pytest, numpy, ml_dtypes, safetensors"
    RESULT_VARIABLE missing ERROR_QUIET)
endif()
if(NOT Python_FOUND OR missing)
  set(problem "the tests of the program need Python and the packages in tests/requirements.txt")
  if(TDM_REQUIRE_PARTS)
    message(FATAL_ERROR "tdm: ${problem}")
  endif()
  message(STATUS "tdm: ${problem}")
  return()
endif()

get_property(hip GLOBAL PROPERTY TDM_gfx1250_COMMAND)
get_property(cuda GLOBAL PROPERTY TDM_hopper_COMMAND)
get_property(workarounds GLOBAL PROPERTY TDM_HIP_HAS_WORKAROUNDS)
get_filename_component(llvm_tools "${TDM_LLVM_CONFIG}" REALPATH)
get_filename_component(llvm_tools "${llvm_tools}" DIRECTORY)
file(CONFIGURE OUTPUT toolchain.json CONTENT [[{
  "hip": "@hip@", "cuda": "@cuda@", "cxx": "@CMAKE_CXX_COMPILER@", "cmake": "@CMAKE_COMMAND@",
  "hana": "@TDM_HANA_INCLUDE_DIR@", "hip_library": "@TDM_HIP_LIBRARY@", "llvm": "@llvm_tools@",
  "hip_include": "@TDM_HIP_INCLUDE_DIR@", "generator": "@CMAKE_GENERATOR@",
  "sanitize": "@TDM_SANITIZE@", "workarounds": @workarounds@
}]] @ONLY)

function(add_pytest name label file marks)
  add_test(NAME ${name}
    COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider -m "${marks}" "${file}")
  # Status 5 is pytest's for a file that skips itself.
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1500 COST 100 SKIP_RETURN_CODE 5
    ENVIRONMENT "TDM_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME_WE)
  string(REPLACE test_ program. name ${name})
  add_pytest(${name} program "${file}" "not slow")
  file(STRINGS "${file}" has_slow_cases REGEX "pytest.mark.slow")
  if(has_slow_cases)
    add_pytest(${name}.slow slow "${file}" slow)
  endif()
endforeach()
# These run a compiler or the simulator hundreds of times. `./run test` leaves them out unless asked.
set_property(TEST program.budgets program.compatibility program.compiler program.mutation program.package
  program.newer_backend program.toolchains program.wgmma_registers APPEND PROPERTY LABELS slow)
# It keeps every core busy, and goes first so that the others find its kernels in the cache.
set_tests_properties(program.budgets PROPERTIES COST 1000 RUN_SERIAL TRUE)
