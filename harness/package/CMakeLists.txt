# The targets that other projects link, and what `cmake --install` and CPack make of them.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(rankcheck_library INTERFACE)
target_link_libraries(rankcheck_library INTERFACE rankcheck_cli)
target_include_directories(rankcheck_library INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/harness/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/rankcheck/parts>)
add_library(rankcheck::rankcheck ALIAS rankcheck_library)

if(NOT TARGET GTest::gtest)
  find_package(GTest QUIET)
endif()
add_library(rankcheck_gtest INTERFACE)
target_link_libraries(rankcheck_gtest INTERFACE rankcheck_library GTest::gtest)
add_library(rankcheck::gtest ALIAS rankcheck_gtest)

if(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set_target_properties(rankcheck_library PROPERTIES EXPORT_NAME rankcheck)
set_target_properties(rankcheck_gtest PROPERTIES EXPORT_NAME gtest)
install(TARGETS rankcheck_library rankcheck_gtest rankcheck_cli rankcheck_harness rankcheck_replay
  rankcheck_reports rankcheck_rapidcheck rankcheck_properties rankcheck_cuda_backend
  rankcheck_local_tensor EXPORT rankcheck)
install(TARGETS rankcheck_program)
install(DIRECTORY ../include/rankcheck TYPE INCLUDE)
foreach(part local_tensor properties reports harness)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${part} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rankcheck/parts
    FILES_MATCHING PATTERN *.h REGEX "/(include|package|program|schemas|stub)$" EXCLUDE)
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/reports/schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/rankcheck)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rankcheck)
get_target_property(replay_links rankcheck_replay LINK_LIBRARIES)
set(RANKCHECK_HAS_GLOO OFF)
set(development_packages
  libboost-context-dev libfmt-dev librapidcheck-dev nlohmann-json3-dev)
if(gloo IN_LIST replay_links)
  set(RANKCHECK_HAS_GLOO ON)
  list(APPEND development_packages libgloo-dev)
endif()
configure_file(rankcheck-config.cmake.in rankcheck-config.cmake @ONLY)
write_basic_package_version_file(rankcheck-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT rankcheck NAMESPACE rankcheck:: FILE rankcheck-targets.cmake DESTINATION ${config_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rankcheck-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/rankcheck-config-version.cmake DESTINATION ${config_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rankcheck maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds the bugs of distributed tensor code on one CPU")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libgtest-dev)
list(JOIN development_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
