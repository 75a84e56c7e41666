rankcheck_library(properties
  judge search collective equal_shards float8_gather function op_order redistribute transfer_plan)
target_link_libraries(rankcheck_properties PUBLIC rankcheck_local_tensor)
rankcheck_vectorise(seeded.cpp judge/differences.cpp float8_gather/expected.cpp)

add_subdirectory(rapidcheck)
