add_prof_library(ProfSupport
  SOURCES Diagnostics.cpp FieldText.cpp Files.cpp Gzip.cpp RankFiles.cpp Host.cpp
          Nesting.cpp Terminal.cpp Text.cpp TextInput.cpp Timing.cpp Version.cpp
  LINK Iconv::Iconv nlohmann_json::nlohmann_json)
target_link_libraries(ProfSupport PRIVATE ZLIB::ZLIB)
set_source_files_properties(Version.cpp PROPERTIES
  COMPILE_DEFINITIONS PROF_VERSION="${PROF_VERSION}")

add_prof_library(ProfCommandLine INTERNAL SOURCES CommandLine.cpp LINK ProfSupport)
target_include_directories(ProfCommandLine SYSTEM PUBLIC ${PROF_CLI11_INCLUDE_DIR})
