rankcheck_tests(replay rankcheck::gtest)
target_compile_definitions(replay_tests PRIVATE RANKCHECK_PROGRAM="$<TARGET_FILE:rankcheck_program>")
add_dependencies(replay_tests rankcheck_program)

if(RANKCHECK_HAS_CUDA)
  # A stand-in for libnccl on the host, to test the transport's own logic. It is no evidence of
  # what NCCL computes.
  add_library(mock_nccl MODULE mock/mock_nccl.cpp)
  target_include_directories(mock_nccl SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  target_link_libraries(mock_nccl PRIVATE rankcheck_local_tensor)
  target_compile_options(mock_nccl PRIVATE -O0)

  target_sources(replay_tests PRIVATE mock/host_device.cpp mock/nccl_transport_test.cpp
                 mock/device_kernels_test.cpp)
  target_include_directories(replay_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
                             ${NCCL_INCLUDE_DIR})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} ${NCCL_INCLUDE_DIR}/../lib)
  target_compile_definitions(replay_tests PRIVATE RANKCHECK_MOCK_NCCL="$<TARGET_FILE:mock_nccl>"
                             RANKCHECK_REAL_NCCL="${NCCL_LIBRARY}")
  add_dependencies(replay_tests mock_nccl)
else()
  target_sources(replay_tests PRIVATE mock/no_mock.cpp)
endif()
