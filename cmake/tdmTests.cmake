# Registers a program, its descriptors and its instruction budget as tests.
include_guard(GLOBAL)

# tdm_add_test(<name> <target> [STRICT] [ARGS <argument>...])
#
# Registers a gfx1250 program as a test that runs on the simulator, and fails on any fault; with
# STRICT, on any warning too. A Hopper program runs as it is, and has the label "hopper".
function(tdm_add_test name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg STRICT "" ARGS)
  get_target_property(arch ${target} TDM_ARCH)
  if(arch STREQUAL "hopper")
    add_test(NAME ${name} COMMAND ${target} ${arg_ARGS})
    set_tests_properties(${name} PROPERTIES LABELS hopper)
  elseif(TARGET tdm::program)
    set(strict "")
    if(arg_STRICT)
      set(strict --strict)
    endif()
    add_test(NAME ${name} COMMAND tdm::program sim ${strict} -- $<TARGET_FILE:${target}> ${arg_ARGS})
    set_tests_properties(${name} PROPERTIES LABELS sim)
  else()
    message(FATAL_ERROR "tdm: ${name} needs the simulator; configure tdm with TDM_BUILD_TOOLS=ON")
  endif()
endfunction()

# Adds the target <name>_accept, which runs the tdm program with the remaining arguments.
function(_tdm_add_accept_target name target)
  if(NOT TARGET tdm::program)
    message(FATAL_ERROR "tdm: ${name} needs the tdm program; configure tdm with TDM_BUILD_TOOLS=ON")
  endif()
  add_custom_target(${name}_accept COMMAND tdm::program ${ARGN} VERBATIM)
  add_dependencies(${name}_accept ${target})
  # Where tdm is built as part of this project, its modules have to be built first.
  if(TARGET tdm_for_gfx1250)
    add_dependencies(${name}_accept tdm_for_gfx1250)
  endif()
endfunction()

# tdm_add_snapshot_test(<name> <target> SNAPSHOT <file> [STRICT] [ARGS <argument>...])
#
# Like tdm_add_test, and it also fails if the program's descriptors differ from the snapshot. Building
# the target <name>_accept writes the snapshot.
function(tdm_add_snapshot_test name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg STRICT SNAPSHOT ARGS)
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SNAPSHOT)
    message(FATAL_ERROR "tdm_add_snapshot_test(<name> <target> SNAPSHOT <file> [STRICT] [ARGS ...])")
  endif()
  get_filename_component(file "${arg_SNAPSHOT}" ABSOLUTE)
  set(run sim --snapshot "${file}")
  if(arg_STRICT)
    list(APPEND run --strict)
  endif()
  _tdm_add_accept_target(${name} ${target} ${run} --accept -- $<TARGET_FILE:${target}> ${arg_ARGS})
  add_test(NAME ${name} COMMAND tdm::program ${run} -- $<TARGET_FILE:${target}> ${arg_ARGS})
  set_tests_properties(${name} PROPERTIES LABELS sim)
endfunction()

# tdm_add_isa_test(<name> <target> RULES <file>)
#
# Holds the kernels of an executable or a library to a rules file. Building the target <name>_accept
# replaces that file with a budget that the kernels meet.
function(tdm_add_isa_test name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" RULES "")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_RULES)
    message(FATAL_ERROR "tdm_add_isa_test(<name> <target> RULES <file>)")
  endif()
  get_filename_component(file "${arg_RULES}" ABSOLUTE)
  _tdm_add_accept_target(${name} ${target} isa report $<TARGET_FILE:${target}> --write-rules "${file}")
  add_test(NAME ${name} COMMAND tdm::program isa check $<TARGET_FILE:${target}> --rules "${file}")
  set_tests_properties(${name} PROPERTIES LABELS isa)
endfunction()
