add_library(tdm_harness STATIC gemm_job.cpp measure.cpp reference.cpp selftest.cpp)
target_link_libraries(tdm_harness PUBLIC tdm_backends tdm_sim_driver)
