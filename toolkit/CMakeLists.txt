add_library(tdm_toolkit STATIC
  backend.cpp descriptor_check.cpp descriptor_file.cpp descriptor_map.cpp gemm_job.cpp measure.cpp
  pasted_words.cpp process.cpp reference.cpp selftest.cpp simulation.cpp
  $<TARGET_OBJECTS:tdm_gemm_host>)
target_link_libraries(tdm_toolkit PUBLIC tdm_io Threads::Threads ${CMAKE_DL_LIBS})

function(tdm_add_backend name arch)
  add_library(tdm_backend_${name} MODULE)
  target_link_libraries(tdm_backend_${name} PRIVATE tdm_internal ${ARGN})
  set(object "${CMAKE_CURRENT_BINARY_DIR}/backend.${name}.o")
  _tdm_compile(tdm_backend_${name} ${arch} backend_module.hip "${object}" ${TDM_OWN_FLAGS_${arch}})
  target_sources(tdm_backend_${name} PRIVATE "${object}")
  set_target_properties(tdm_backend_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(tdm_backend_${name} PRIVATE LINKER:-Bsymbolic)
  tdm_companion(tdm_backend_${name} backend_${name})
endfunction()

if(TDM_HAS_GFX1250)
  tdm_add_backend(amd gfx1250 tdm_gemm_gfx1250)
  _tdm_link_runtime(tdm_backend_amd gfx1250)
endif()

# The same gfx1250 objects, bound to the stand-in even in a process that has the real runtime.
if(TDM_HAS_GFX1250 AND TDM_HAS_SIMULATOR)
  tdm_add_backend(sim gfx1250 tdm_kernels_gfx1250 tdm_gemm_host tdm_simulator tdm_code)
endif()

if(TDM_HAS_HOPPER)
  tdm_add_backend(nvidia hopper tdm_gemm_hopper)
  _tdm_link_runtime(tdm_backend_nvidia hopper)

  get_property(cuda GLOBAL PROPERTY TDM_CUDA_ROOT)
  find_library(TDM_CUBLAS_LIBRARY cublas HINTS "${cuda}" PATH_SUFFIXES lib64 lib)
  find_library(TDM_CUBLASLT_LIBRARY cublasLt HINTS "${cuda}" PATH_SUFFIXES lib64 lib)
  find_path(TDM_CUBLAS_INCLUDE_DIR cublasLt.h HINTS "${cuda}/include")
  if(TDM_CUBLAS_LIBRARY AND TDM_CUBLASLT_LIBRARY AND TDM_CUBLAS_INCLUDE_DIR)
    add_library(tdm_peer_cublas MODULE peer_cublas.cpp)
    target_include_directories(tdm_peer_cublas SYSTEM PRIVATE "${TDM_CUBLAS_INCLUDE_DIR}")
    target_link_libraries(tdm_peer_cublas PRIVATE
      tdm_internal "${TDM_CUBLAS_LIBRARY}" "${TDM_CUBLASLT_LIBRARY}")
    _tdm_link_runtime(tdm_peer_cublas hopper)
    tdm_companion(tdm_peer_cublas peer_cublas)
  else()
    message(STATUS "tdm: building without `tdm bench --peer cublas`: cuBLAS was not found")
  endif()
endif()
