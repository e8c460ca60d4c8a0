add_library(tdm_harness STATIC
  conversion.cpp device_problem.cpp gemm_job.cpp measure.cpp probe.cpp reference.cpp selftest.cpp)
target_link_libraries(tdm_harness PUBLIC tdm_backends tdm_sim_driver)
