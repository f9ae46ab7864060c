add_prof_library(ProfSupport
  SOURCES Diagnostics.cpp FieldText.cpp Files.cpp RankFiles.cpp Host.cpp
          Nesting.cpp Terminal.cpp Text.cpp TextInput.cpp Timing.cpp Version.cpp
  LINK Iconv::Iconv nlohmann_json::nlohmann_json)
if(NOT PROF_WORKER_ONLY)
  target_sources(ProfSupport PRIVATE Gzip.cpp)
  target_link_libraries(ProfSupport PRIVATE ZLIB::ZLIB)
endif()
set_source_files_properties(Version.cpp PROPERTIES
  COMPILE_DEFINITIONS PROF_VERSION="${PROF_VERSION}")

add_prof_library(ProfCommandLine INTERNAL SOURCES CommandLine.cpp LINK ProfSupport)
target_include_directories(ProfCommandLine SYSTEM PUBLIC ${PROF_CLI11_INCLUDE_DIR})
