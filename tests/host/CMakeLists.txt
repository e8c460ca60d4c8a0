add_executable(host_tests
  aliasing_test.cpp descriptor_test.cpp fuzz_test.cpp harness_test.cpp neighbours_test.cpp plan_test.cpp rules_test.cpp window_test.cpp)
target_link_libraries(host_tests PRIVATE tdm_tools GTest::gmock GTest::gtest_main)
target_compile_options(host_tests PRIVATE -O0)
set_target_properties(host_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
gtest_discover_tests(host_tests TEST_PREFIX host. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS host)
