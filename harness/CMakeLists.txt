# The hashes make the generated file change, and so rebuild, whenever a case file does.
file(GLOB_RECURSE corpus CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/corpus/*.json ${PROJECT_SOURCE_DIR}/corpus/*.jsonl)
foreach(path IN LISTS corpus)
  set(file ${PROJECT_SOURCE_DIR}/${path})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(MD5 ${file} hash)
  string(MD5 key ${path}${hash})
  string(APPEND embedded_definitions "RANKCHECK_EMBED(${key}, \"${file}\")\n")
  string(APPEND embedded_entries
    "      EmbeddedFile{\"${path}\", {rankcheck_corpus_${key}, rankcheck_corpus_${key}_end}},\n")
endforeach()
configure_file(builtin_corpus.cpp.in builtin_corpus.cpp @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/builtin_corpus.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

rankcheck_library(harness preflight)
target_sources(rankcheck_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/builtin_corpus.cpp)
target_link_libraries(rankcheck_harness PUBLIC rankcheck_reports rankcheck_rapidcheck rankcheck_replay)

add_subdirectory(replay)
add_subdirectory(cli)
add_subdirectory(package)
