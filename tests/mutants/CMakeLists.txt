# scripts/mutants.sh builds this, in a mutated copy of the sources. Of the harness it needs only the
# drawing of cases, and leaving the rest out halves that build.
add_executable(mutant_driver EXCLUDE_FROM_ALL driver.cpp
  ${PROJECT_SOURCE_DIR}/harness/fuzz.cpp ${PROJECT_SOURCE_DIR}/reports/text.cpp)
target_link_libraries(mutant_driver PRIVATE rankcheck_rapidcheck nlohmann_json::nlohmann_json)
target_compile_options(mutant_driver PRIVATE -O1 -ffunction-sections -fdata-sections)
target_link_options(mutant_driver PRIVATE -Wl,--gc-sections)

rankcheck_pytest(mutants.test_rules.py test_rules.py)
