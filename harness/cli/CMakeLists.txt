find_package(CLI11 REQUIRED)
rankcheck_library(cli)
target_link_libraries(rankcheck_cli PUBLIC rankcheck_harness PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)
# CLI11 is slow to optimise, and nothing here is hot.
target_compile_options(rankcheck_cli PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(rankcheck_program program/main.cpp)
set_target_properties(rankcheck_program PROPERTIES OUTPUT_NAME rankcheck)
target_link_libraries(rankcheck_program PRIVATE rankcheck_cli)
