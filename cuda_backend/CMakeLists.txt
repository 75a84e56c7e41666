if(NOT RANKCHECK_HAS_CUDA)
  message(STATUS "rankcheck: building without the NCCL backend")
  add_library(rankcheck_cuda_backend STATIC stub/no_nccl.cpp)
  target_link_libraries(rankcheck_cuda_backend PUBLIC rankcheck_local_tensor)
  return()
endif()

rankcheck_library(cuda_backend)
target_sources(rankcheck_cuda_backend PRIVATE launch.cu)
target_include_directories(rankcheck_cuda_backend SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_compile_options(rankcheck_cuda_backend PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
# The static runtime loads the driver on first use, so the program starts where there is none.
target_link_libraries(rankcheck_cuda_backend PUBLIC rankcheck_local_tensor
                      PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
