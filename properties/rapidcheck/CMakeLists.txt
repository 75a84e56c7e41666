# A target of its own, because Debian's RapidCheck is not position-independent and so cannot enter a
# shared library.
find_package(rapidcheck REQUIRED)
rankcheck_library(rapidcheck)
target_link_libraries(rankcheck_rapidcheck PUBLIC rankcheck_properties rapidcheck)
