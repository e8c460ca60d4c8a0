# The code-object reader, which `tdm isa` shares.
add_library(tdm_code OBJECT
  code/assembly.cpp code/bundle.cpp code/call_graph.cpp code/code_object.cpp code/disassembly.cpp
  code/imports.cpp)
target_include_directories(tdm_code SYSTEM PRIVATE "${TDM_LLVM_INCLUDE_DIR}")
target_link_libraries(tdm_code PUBLIC tdm_internal ${TDM_LLVM_LIBRARIES})
# LLVM is linked statically and kept hidden, since a process may hold another, as Triton's do.
target_link_options(tdm_code INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

# The instructions: what each does, and how they must be spaced. `tdm isa` shares it too.
add_library(tdm_machine STATIC
  decode/costs.cpp decode/decoder.cpp decode/instruction.cpp decode/operand.cpp decode/refusals.cpp
  decode/registry.cpp
  exec/alu.cpp exec/arithmetic.cpp exec/banks.cpp exec/cluster.cpp exec/control.cpp
  exec/conversions.cpp exec/cross_lane.cpp exec/float_operations.cpp exec/formatted_text.cpp
  exec/global_memory.cpp exec/hangs.cpp exec/host_calls.cpp exec/instruction_set.cpp
  exec/integer_operations.cpp exec/lane_memory.cpp exec/launch.cpp exec/lds.cpp exec/matrix.cpp
  exec/memory.cpp exec/notes.cpp exec/operations.cpp exec/program.cpp exec/scalar_operations.cpp
  exec/scaled_conversions.cpp exec/synchronisation.cpp exec/transfers.cpp exec/wave.cpp
  exec/write_journal.cpp
  spacing/flow.cpp spacing/spacing.cpp)
target_link_libraries(tdm_machine PUBLIC tdm_io Threads::Threads)
# A multiply and an add that the chip rounds twice must not be fused here.
target_compile_options(tdm_machine PRIVATE -ffp-contract=off -fno-math-errno)

set(observers
  trace/conflicts.cpp trace/descriptor_log.cpp trace/timeline.cpp
  check/access_list.cpp check/barrier_checks.cpp check/checker.cpp check/code_checks.cpp
  check/fresh_memory.cpp check/global_checks.cpp check/global_history.cpp check/global_order.cpp
  check/group_mma.cpp check/knowledge.cpp check/lds_checks.cpp check/lds_names.cpp
  check/multicast.cpp check/nan_bytes.cpp check/nan_tracer.cpp check/registers.cpp
  check/reporter.cpp check/run_checker.cpp check/sparse_clock.cpp
  estimate/estimate.cpp estimate/recording.cpp estimate/replay.cpp estimate/sample.cpp
  order/communication.cpp order/even_order.cpp order/exploration.cpp order/order_search.cpp
  order/priority_order.cpp order/repetition.cpp order/stepped_run.cpp)
set(card
  options.cpp suppressions.cpp
  device/argument_block.cpp device/copies.cpp device/device.cpp device/launch_request.cpp
  device/launcher.cpp device/log.cpp device/recent_work.cpp device/run.cpp device/stream_order.cpp
  device/unwritten.cpp
  hip/capture_api.cpp hip/copy_api.cpp hip/device_api.cpp hip/graph_api.cpp hip/graphs.cpp
  hip/host_threads.cpp hip/kernel_api.cpp hip/launch_api.cpp hip/lookup_api.cpp hip/memory_api.cpp
  hip/memory_pools.cpp hip/missing_calls.cpp hip/modules.cpp hip/node_api.cpp hip/page_faults.cpp
  hip/pinned_memory.cpp hip/properties_api.cpp hip/python_calls.cpp hip/state.cpp
  hip/stream_api.cpp hip/streams.cpp)
add_library(tdm_simulator OBJECT ${observers} ${card})
set_target_properties(tdm_simulator PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(group observers card)
  set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_link_libraries(tdm_simulator PUBLIC tdm_machine ${CMAKE_DL_LIBS})
if(TDM_SANITIZE)
  target_compile_options(tdm_machine PRIVATE -O1)
  target_compile_options(tdm_simulator PRIVATE -O1)
endif()

# Stands in for libamdhip64: preloaded by `tdm sim`, or linked in its place.
add_library(tdm_sim SHARED hip/absent_calls.cpp hip/host_hooks.cpp)
target_link_libraries(tdm_sim PRIVATE tdm_simulator tdm_code)
# Its own calls of the HIP API must reach it even in a process that has the real runtime. Its own
# calls of pthreads must still reach a sanitizer that is loaded before it.
target_link_options(tdm_sim PRIVATE LINKER:-Bsymbolic "LINKER:--export-dynamic-symbol=pthread_*"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hip/exports.map")
install(TARGETS tdm_sim DESTINATION lib)
set_property(GLOBAL APPEND PROPERTY TDM_COMPANIONS tdm_sim)

# Empty libraries with the names of HIP's own. Once one is loaded, a library that needs HIP by that
# name gets the simulator.
foreach(name libamdhip64.so libamdhip64.so.7)
  string(MAKE_C_IDENTIFIER "tdm_${name}" target)
  add_library(${target} MODULE hip/other_name.cpp)
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed tdm_sim)
  target_link_options(${target} PRIVATE "LINKER:-soname,${name}")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tdm/hip" INSTALL_RPATH "$ORIGIN/../..")
  install(TARGETS ${target} DESTINATION lib/tdm/hip)
  set_property(GLOBAL APPEND PROPERTY TDM_COMPANIONS ${target})
endforeach()
