rankcheck_library(local_tensor)
target_link_libraries(rankcheck_local_tensor PUBLIC fmt::fmt Boost::context)
# Bits must not depend on whether the compiler fuses a multiply with an add. Nothing reads the
# floating-point exception flags, and promising so lets selects vectorise.
target_compile_options(rankcheck_local_tensor PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>
                       PRIVATE -fno-trapping-math)
# Without probes, a large frame steps over a rank's guard pages into the next rank's stack.
target_compile_options(rankcheck_local_tensor
                       PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>)
# The element loops need the full vectoriser, and are slow enough to compile to stand alone.
set_source_files_properties(cast.cpp cpu_kernels.cpp reducer.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>" SKIP_UNITY_BUILD_INCLUSION ON)
