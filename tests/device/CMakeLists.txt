# The same sources run on the simulator and on a GPU.
foreach(arch IN LISTS TDM_ARCHES)
  set(target device_tests_${arch})
  add_executable(${target})
  target_link_libraries(${target} PRIVATE tdm_harness_${arch} GTest::gtest_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  tdm_test_kernels(${target} ${arch} googletest
    combinations_test.hip debug_test.hip epilogue_test.hip experts_test.hip fragments_test.hip
    gemm_test.hip hand_offs_test.hip launch_test.hip mma_test.hip neighbours_test.hip
    prefill_test.hip rearrange_test.hip rings_test.hip scaled_test.hip sources_test.hip
    waves_test.hip window_tags_test.hip windows_test.hip)
  add_dependencies(${target} tdm_pack)
  if(arch STREQUAL "gfx1250")
    set_target_properties(${target} PROPERTIES
      CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/tdm;sim;--strict;--")
    add_dependencies(${target} tdm_program tdm_sim)
  endif()
  if(NOT arch IN_LIST TDM_RUNNABLE)
    continue()
  endif()
  # The GEMM's tests would compile hundreds of kernels. So the quick run gives them only the installed
  # pack, and the slow run repeats them with the compiler, and adds every tile and reducer.
  set(sweeps "*Every*Kernel*:*/Prefill.*")
  set(of_the_gemm "Gemm.*:Epilogue.*:Experts.*:*Scaled.*:*Narrow.*:Nvfp4.*:FusedQuantiser.*:Overlap.*")
  set(common NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 900)
  gtest_discover_tests(${target} TEST_PREFIX ${arch}. TEST_FILTER "-${sweeps}:Specialised.*"
    ${common} LABELS ${arch} ENVIRONMENT TDM_COMPILE=0
    ENVIRONMENT_MODIFICATION "TDM_CACHE_DIR=set:${PROJECT_BINARY_DIR}/empty-cache")
  gtest_discover_tests(${target} TEST_PREFIX ${arch}. TEST_FILTER "Specialised.*"
    ${common} LABELS ${arch} COST 50 ENVIRONMENT "${TDM_TEST_CACHE}")
  gtest_discover_tests(${target} TEST_PREFIX ${arch}.compiled. TEST_FILTER "${sweeps}:${of_the_gemm}"
    ${common} LABELS slow ENVIRONMENT "${TDM_TEST_CACHE}")
endforeach()
