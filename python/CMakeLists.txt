find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(rankcheck_python NB_SUPPRESS_WARNINGS ${bindings})
target_link_libraries(rankcheck_python PRIVATE rankcheck_reports)
set_target_properties(rankcheck_python PROPERTIES OUTPUT_NAME _core)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

if(SKBUILD)
  install(TARGETS rankcheck_python LIBRARY DESTINATION rankcheck COMPONENT python)
  install(TARGETS rankcheck_program RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # Beside the sources, so that PYTHONPATH=python gives the package without installing it.
  set_target_properties(rankcheck_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/rankcheck)
endif()
