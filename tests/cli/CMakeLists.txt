# The program with a few subjects of a user's own, some of which misbehave.
add_executable(rankcheck_with_own_subjects own_subjects.cpp)
target_link_libraries(rankcheck_with_own_subjects PRIVATE rankcheck_cli)

# The distribution's Python, whose pytest and jsonschema scripts/test.sh installs.
find_program(RANKCHECK_PYTEST NAMES pytest-3 pytest REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(script IN LISTS scripts)
  add_test(NAME cli.${script} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${RANKCHECK_PYTEST} -q -rs -p no:cacheprovider -c /dev/null --rootdir . ${script})
  set_tests_properties(cli.${script} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "RANKCHECK_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};RANKCHECK_SANITIZE=${RANKCHECK_SANITIZE}")
endforeach()
