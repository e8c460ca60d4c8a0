add_executable(tdm_program
  bench.cpp compile.cpp desc.cpp gemm.cpp isa.cpp main.cpp plan.cpp selftest.cpp shared.cpp sim.cpp
  snapshot.cpp tune.cpp)
add_executable(tdm::program ALIAS tdm_program)
set_target_properties(tdm_program PROPERTIES OUTPUT_NAME tdm EXPORT_NAME program)
target_link_libraries(tdm_program PRIVATE tdm_tools CLI11::CLI11)
# None of this is hot, and it compiles in a third of the time.
target_compile_options(tdm_program PRIVATE -O0)
get_property(companions GLOBAL PROPERTY TDM_COMPANIONS)

# What the program needs for each target, so that ./run can leave out a GPU that is not there.
add_custom_target(tdm_for_gfx1250 DEPENDS tdm_program)
add_custom_target(tdm_for_hopper DEPENDS tdm_program)
# The GEMM needs none of the self-test, `tdm isa` and `tdm sim`, so a first run does without them.
add_custom_target(tdm_for_gemm DEPENDS tdm_program)
foreach(companion IN LISTS companions)
  if(companion MATCHES "^tdm_backend_(sim|amd)$")
    add_dependencies(tdm_for_gemm ${companion})
  endif()
  if(companion MATCHES "hopper|nvidia|cublas")
    add_dependencies(tdm_for_hopper ${companion})
  else()
    add_dependencies(tdm_for_gfx1250 ${companion})
  endif()
endforeach()
install(TARGETS tdm_program EXPORT tdm DESTINATION bin)

# What `tdm sim --torch` brings into each Python. It needs no Python to build.
if(TDM_HAS_SIMULATOR)
  set(package "${PROJECT_SOURCE_DIR}/python/_tdm_sim")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tdm/python")
  file(CREATE_LINK "${package}" "${PROJECT_BINARY_DIR}/lib/tdm/python/_tdm_sim" SYMBOLIC)
  install(DIRECTORY "${package}" DESTINATION lib/tdm/python PATTERN __pycache__ EXCLUDE)
endif()
