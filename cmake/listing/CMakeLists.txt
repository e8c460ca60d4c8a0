# Lists one kernel source in compile_commands.json, which leaves custom commands out.
#
# _tdm_compile adds this folder, and its variables are visible here. The library below is never built.
# It has a folder of its own because CMake reads the compile rule from the folder's variables.
set(quoted "")
foreach(word IN LISTS command)
  if(word MATCHES " ")
    set(word "\"${word}\"")
  endif()
  string(APPEND quoted "${word} ")
endforeach()
set(CMAKE_CXX_COMPILE_OBJECT "${quoted}<FLAGS> <INCLUDES> <DEFINES> -c <SOURCE> -o <OBJECT>")

# None of what CMake would add for the host compiler belongs in this command.
string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
foreach(setting FLAGS FLAGS_${configuration} COMPILE_OPTIONS_EXPLICIT_LANGUAGE STANDARD_DEFAULT
    COMPILE_OPTIONS_PIC COMPILE_OPTIONS_VISIBILITY COMPILE_OPTIONS_VISIBILITY_INLINES_HIDDEN)
  set(CMAKE_CXX_${setting} "")
endforeach()

string(MD5 listing "${object}")
add_library(tdm_listing_${listing} OBJECT "${source}")
set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
set_target_properties(tdm_listing_${listing} PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS "${flags}"
  INCLUDE_DIRECTORIES "${includes}" COMPILE_DEFINITIONS "${definitions}")
