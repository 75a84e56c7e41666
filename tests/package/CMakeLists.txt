# Nobody installs a sanitized build.
if(NOT RANKCHECK_SANITIZE)
  rankcheck_pytest(package.test_package.py test_package.py)
  # In the build, so that the linters see the example too.
  add_library(example_for_linting OBJECT EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/docs/example/main.cpp ${PROJECT_SOURCE_DIR}/docs/example/tests.cpp)
  target_link_libraries(example_for_linting PRIVATE rankcheck::gtest)
endif()
