rankcheck_library(local_tensor)
target_link_libraries(rankcheck_local_tensor PUBLIC fmt::fmt Boost::context)
# Bits must not depend on whether the compiler fuses a multiply with an add. And without probes, a
# large frame steps over a rank's guard pages into the next rank's stack.
target_compile_options(rankcheck_local_tensor
  PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fstack-clash-protection>")
rankcheck_vectorise(cast.cpp cpu_kernels.cpp reducer.cpp)
# It has hundreds of loops, and further copies of each double the time to compile for little gain.
set_property(SOURCE reducer.cpp APPEND PROPERTY COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0;-fno-peel-loops;-fno-split-loops>")
