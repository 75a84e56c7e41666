cmake_minimum_required(VERSION 3.22)
project(rankcheck VERSION 0.1.0 LANGUAGES CXX)

option(RANKCHECK_TESTS "Build the tests and benchmarks" OFF)
option(RANKCHECK_PYTHON "Build the Python module" OFF)
option(RANKCHECK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RANKCHECK_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Headers dominate the time of both the compiler and clang-tidy, so files are built in batches.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>"
  # GCC 12 misreads Boost's small_vector and libstdc++'s string concatenation.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-stringop-overread;-Wno-restrict>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${RANKCHECK_WERROR}>>:-Werror>")
if(RANKCHECK_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-g1>")
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(fmt REQUIRED)
find_package(Boost REQUIRED COMPONENTS context)
find_package(nlohmann_json REQUIRED)

# Makes the target rankcheck_NAME from the .cpp files of the current folder and its listed subfolders.
function(rankcheck_library name)
  set(patterns . ${ARGN})
  list(TRANSFORM patterns APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  add_library(rankcheck_${name} STATIC ${sources})
  target_include_directories(rankcheck_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(rankcheck_${name} PUBLIC cxx_std_20)
endfunction()

# Element loops need the full vectoriser, and are slow enough to compile to stand alone. Nothing reads
# the floating-point exception flags, and promising so lets selects vectorise.
function(rankcheck_vectorise)
  set_source_files_properties(${ARGN} PROPERTIES
    COMPILE_OPTIONS "-fno-trapping-math;$<$<CONFIG:Release>:-O3>" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

include(cuda_backend/find_cuda.cmake)

add_subdirectory(local_tensor)
add_subdirectory(cuda_backend)
add_subdirectory(properties)
add_subdirectory(reports)
add_subdirectory(harness)
if(RANKCHECK_PYTHON)
  add_subdirectory(python)
endif()

if(RANKCHECK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
