rankcheck_library(reports html)
target_link_libraries(rankcheck_reports PUBLIC rankcheck_properties nlohmann_json::nlohmann_json)
target_compile_definitions(rankcheck_reports PRIVATE RANKCHECK_VERSION="${PROJECT_VERSION}")
