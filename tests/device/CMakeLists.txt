# The same sources run on the simulator and on a GPU.
foreach(arch IN LISTS TDM_ARCHES)
  set(target device_tests_${arch})
  add_executable(${target})
  target_link_libraries(${target} PRIVATE tdm_harness_${arch} GTest::gtest_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  tdm_own_kernels(${target} ${arch}
    rings_test.hip windows_test.hip window_tags_test.hip gemm_test.hip scaled_test.hip
    fragments_test.hip mma_test.hip sources_test.hip debug_test.hip epilogue_test.hip launch_test.hip experts_test.hip)
  if(arch STREQUAL "gfx1250")
    foreach(block 16 32)
      set(object "${CMAKE_CURRENT_BINARY_DIR}/combinations${block}.o")
      _tdm_compile(${target} ${arch} combinations_test.hip "${object}" -DTDM_BLOCK=${block})
      target_sources(${target} PRIVATE "${object}")
    endforeach()
    set_target_properties(${target} PROPERTIES
      CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/tdm;sim;--strict;--")
    add_dependencies(${target} tdm_for_gfx1250)
  endif()
  if(arch IN_LIST TDM_RUNNABLE)
    gtest_discover_tests(${target} TEST_PREFIX ${arch}. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
      PROPERTIES LABELS ${arch} TIMEOUT 600)
  endif()
endforeach()
