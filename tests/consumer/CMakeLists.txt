# A project that uses tdm from outside: installed, or with TDM_GIT_URL fetched for its headers.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
enable_testing()

if(TDM_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(tdm GIT_REPOSITORY "${TDM_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(tdm)
else()
  find_package(tdm REQUIRED COMPONENTS gemm program)
endif()

add_executable(descriptors descriptors.cpp)
target_link_libraries(descriptors PRIVATE tdm::tdm)
add_test(NAME descriptors COMMAND descriptors)

if(TARGET tdm::program)
  add_executable(my_kernel)
  tdm_target_kernels(my_kernel SOURCES tutorial.hip)
  tdm_add_test(my_kernel my_kernel STRICT)
  # Build the targets my_descriptors_accept and my_budget_accept to write these two files.
  tdm_add_snapshot_test(my_descriptors my_kernel SNAPSHOT descriptors.json STRICT)
  tdm_add_isa_test(my_budget my_kernel RULES budget.csv)

  add_executable(my_gemm)
  target_link_libraries(my_gemm PRIVATE tdm::gemm)
  tdm_target_kernels(my_gemm SOURCES gemm.hip)
  tdm_add_test(my_gemm my_gemm STRICT)
endif()
