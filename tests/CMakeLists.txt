find_package(GTest REQUIRED)
include(GoogleTest)

# Makes the GoogleTest program NAME_tests from the .cpp files of the current folder.
function(rankcheck_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main GTest::gmock ${ARGN})
  target_compile_definitions(${name}_tests PRIVATE RANKCHECK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Optimising GoogleTest's macros takes longer than it saves.
  target_compile_options(${name}_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
endfunction()

# Makes a test of a pytest file in the current folder. It runs on the distribution's Python, whose
# pytest and jsonschema scripts/test.sh installs.
find_program(RANKCHECK_PYTEST NAMES pytest-3 pytest REQUIRED)
function(rankcheck_pytest name script)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${RANKCHECK_PYTEST} -q -rs -p no:cacheprovider -c /dev/null --rootdir . ${script})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 COST 100 ENVIRONMENT
    "RANKCHECK_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};RANKCHECK_SANITIZE=${RANKCHECK_SANITIZE};GITHUB_ACTIONS=")
endfunction()

# Every folder here with a CMakeLists.txt is a suite.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
