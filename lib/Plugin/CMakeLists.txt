add_prof_library(ProfPlugin MLIR SHARED SOURCES Plugin.cpp)
target_link_libraries(ProfPlugin PRIVATE ProfFrontend ProfTransforms)
target_compile_definitions(ProfPlugin PRIVATE PROF_VERSION="${PROF_VERSION}")
