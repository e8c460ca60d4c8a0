add_executable(tdm_program
  bench.cpp desc.cpp gemm.cpp isa.cpp main.cpp plan.cpp selftest.cpp shared.cpp sim.cpp tune.cpp)
add_executable(tdm::program ALIAS tdm_program)
set_target_properties(tdm_program PROPERTIES OUTPUT_NAME tdm EXPORT_NAME program)
target_link_libraries(tdm_program PRIVATE tdm_toolkit CLI11::CLI11)
# None of this is hot, and it compiles in a third of the time.
target_compile_options(tdm_program PRIVATE -O0)
get_property(companions GLOBAL PROPERTY TDM_COMPANIONS)
if(companions)
  add_dependencies(tdm_program ${companions})
endif()
install(TARGETS tdm_program EXPORT tdm DESTINATION bin)
