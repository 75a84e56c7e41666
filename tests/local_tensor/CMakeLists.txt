find_library(MPFR_LIBRARY mpfr REQUIRED)
rankcheck_tests(local_tensor rankcheck_local_tensor nlohmann_json::nlohmann_json ${MPFR_LIBRARY})

# Only the headers are used: CUDA's conversions also run on the host.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_include_directories(local_tensor_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
