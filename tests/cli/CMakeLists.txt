# The program with a few subjects of a user's own, some of which misbehave.
add_executable(rankcheck_with_own_subjects own_subjects.cpp)
target_link_libraries(rankcheck_with_own_subjects PRIVATE rankcheck_cli)

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(script IN LISTS scripts)
  rankcheck_pytest(cli.${script} ${script})
endforeach()
