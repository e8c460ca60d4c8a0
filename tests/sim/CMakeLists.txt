add_executable(arithmetic_tests)
target_link_libraries(arithmetic_tests PRIVATE tdm_internal GTest::gtest_main)
tdm_own_kernels(arithmetic_tests gfx1250 arithmetic_test.hip)
tdm_add_test(sim.arithmetic arithmetic_tests STRICT)

add_executable(decode_tests decode_test.cpp)
target_link_libraries(decode_tests PRIVATE tdm_simulator tdm_code GTest::gtest_main)
target_compile_options(decode_tests PRIVATE -O0)
add_test(NAME sim.decode COMMAND decode_tests)

# tests/program/test_checker.py runs these, and reads the reports.
add_executable(hazards)
target_link_libraries(hazards PRIVATE tdm_internal tdm_gemm_gfx1250)
tdm_test_kernels(hazards gfx1250 standard
  hazards_main.hip barrier_hazards.hip global_hazards.hip host_hazards.hip lane_hazards.hip
  lds_hazards.hip order_hazards.hip value_hazards.hip wave_hazards.hip)
set_target_properties(arithmetic_tests decode_tests hazards PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
