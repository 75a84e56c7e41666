option(RANKCHECK_LIBFUZZER "Link the fuzz targets with libFuzzer; see scripts/fuzz-readers.sh" OFF)
if(RANKCHECK_LIBFUZZER)
  add_executable(fuzz_readers libfuzzer.cpp mutate_json.cpp readers.cpp)
  target_link_libraries(fuzz_readers PRIVATE rankcheck_harness -fsanitize=fuzzer)
  return()
endif()

add_executable(replay_fuzz_inputs replay.cpp mutate_json.cpp readers.cpp)
target_link_libraries(replay_fuzz_inputs PRIVATE rankcheck_harness)
target_compile_options(replay_fuzz_inputs PRIVATE -O0)
rankcheck_pytest(fuzz.test_inputs.py test_inputs.py)

# Compiled and linted, though not linked.
add_library(libfuzzer_entry_points OBJECT libfuzzer.cpp)
target_include_directories(libfuzzer_entry_points PRIVATE ${PROJECT_SOURCE_DIR})
