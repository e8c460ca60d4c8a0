# The tdm program, and all that only it and the Python module use.
add_subdirectory(io)
add_subdirectory(backends)

# The loops over whole matrices.
add_library(tdm_tools_arithmetic OBJECT
  checkpoint/weights.cpp harness/conversion.cpp harness/reference.cpp)
target_link_libraries(tdm_tools_arithmetic PRIVATE tdm_io)

# These folders share one library, so that what they use of JSON is compiled only once. It needs no
# LLVM: in a build without the simulator, sim_driver says what building that would take.
add_library(tdm_tools STATIC $<TARGET_OBJECTS:tdm_tools_arithmetic>
  checkpoint/layer.cpp checkpoint/layer_tensors.cpp checkpoint/settings.cpp
  descriptors/check.cpp descriptors/file.cpp descriptors/junit.cpp descriptors/map.cpp
  descriptors/pasted_words.cpp descriptors/snapshot.cpp
  harness/device_problem.cpp harness/estimate.cpp harness/experts_benchmark.cpp
  harness/experts_job.cpp harness/gemm_job.cpp harness/measure.cpp harness/probe.cpp
  harness/selftest.cpp harness/shape_list.cpp
  sim_driver/estimates.cpp sim_driver/simulation.cpp ../sim/options.cpp ../sim/suppressions.cpp)
target_link_libraries(tdm_tools PUBLIC tdm_backends)
if(NOT TDM_SANITIZE)
  # GCC vectorises loops of unknown length only at -O3. The rest is not hot.
  target_compile_options(tdm_tools_arithmetic PRIVATE $<$<CONFIG:Release>:-O3>)
  target_compile_options(tdm_tools PRIVATE $<$<CONFIG:Release>:-O1>)
endif()

if(TDM_HAS_SIMULATOR)
  add_subdirectory(isa)
endif()
add_subdirectory(selftest)
add_subdirectory(cli)
