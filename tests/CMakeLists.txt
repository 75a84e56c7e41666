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

# Every folder here with a CMakeLists.txt is a suite.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
