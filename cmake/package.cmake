# Installation, find_package and the CPack archive. An installed tree can be moved.
include(CMakePackageConfigHelpers)

install(DIRECTORY include/ gemm/include/ DESTINATION include)
install(DIRECTORY cmake/listing DESTINATION lib/cmake/tdm)
install(DIRECTORY sim/include DESTINATION lib/tdm)
install(FILES LICENSE README.md DESTINATION share/doc/tdm)
install(TARGETS tdm_headers EXPORT tdm)
install(EXPORT tdm NAMESPACE tdm:: FILE tdmTargets.cmake DESTINATION lib/cmake/tdm)
write_basic_package_version_file(tdmConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tdmConfig.cmake cmake/tdmKernels.cmake cmake/tdmTests.cmake
  "${PROJECT_BINARY_DIR}/tdmConfigVersion.cmake" DESTINATION lib/cmake/tdm)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
  include(CPack)
endif()
