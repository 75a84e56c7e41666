find_package(benchmark REQUIRED)
# The library's side of bench.py, which gives it its inputs and checks its outputs.
add_executable(rankcheck_bench cases_bench.cpp kernels_bench.cpp preflight_bench.cpp)
target_link_libraries(rankcheck_bench PRIVATE rankcheck_harness benchmark::benchmark_main)
rankcheck_vectorise(kernels_bench.cpp)
rankcheck_pytest(bench test_bench.py)
