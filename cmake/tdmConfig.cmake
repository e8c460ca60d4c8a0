# find_package(tdm) gives tdm::tdm, and those of tdm::gemm, tdm::gemm_gfx1250, tdm::gemm_hopper and
# tdm::program that were built. They can be required as components: gemm, program, and so on.
include("${CMAKE_CURRENT_LIST_DIR}/tdmTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tdmKernels.cmake")

find_path(TDM_HANA_INCLUDE_DIR boost/hana.hpp)
if(NOT TDM_HANA_INCLUDE_DIR)
  set(tdm_FOUND FALSE)
  set(tdm_NOT_FOUND_MESSAGE "tdm needs the headers of Boost.Hana (Debian: libboost-dev)")
  return()
endif()
set_property(TARGET tdm::tdm APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${TDM_HANA_INCLUDE_DIR}")

foreach(component IN LISTS tdm_FIND_COMPONENTS)
  if(TARGET tdm::${component})
    set(tdm_${component}_FOUND TRUE)
  elseif(tdm_FIND_REQUIRED_${component})
    set(tdm_FOUND FALSE)
    set(tdm_NOT_FOUND_MESSAGE "this installation of tdm was built without ${component}")
  endif()
endforeach()
