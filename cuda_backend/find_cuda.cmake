# Sets RANKCHECK_HAS_CUDA. CMake wants a language enabled above all that link to it, so the top
# folder includes this.
option(RANKCHECK_CUDA "Build the NCCL backend if the CUDA Toolkit and nccl.h are found" ON)
set(RANKCHECK_HAS_CUDA OFF)
if(RANKCHECK_CUDA)
  find_package(CUDAToolkit 11.8 QUIET)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_ROOT
            PATH_SUFFIXES include)
endif()
if(RANKCHECK_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND NCCL_INCLUDE_DIR)
  set(RANKCHECK_HAS_CUDA ON)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    # Later cards compile the PTX of sm_90.
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
endif()
