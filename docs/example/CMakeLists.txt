cmake_minimum_required(VERSION 3.22)
project(example CXX)

find_package(rankcheck REQUIRED)
find_package(GTest REQUIRED)

add_executable(example main.cpp)
target_link_libraries(example PRIVATE rankcheck::rankcheck)

add_executable(example_tests tests.cpp)
target_link_libraries(example_tests PRIVATE rankcheck::gtest GTest::gtest_main)
