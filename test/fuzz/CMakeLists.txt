# LibFuzzer.cpp is compiled in every build, so that it is linted.
add_library(ProfFuzzTargets STATIC LibFuzzer.cpp Targets.cpp
  ${PROJECT_SOURCE_DIR}/tools/prof-run/Npy.cpp)
target_link_libraries(ProfFuzzTargets PUBLIC
  ProfCalibration ProfFrontend ProfTransforms)

add_executable(prof-replay Replay.cpp)
target_link_libraries(prof-replay PRIVATE ProfFuzzTargets)

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(prof-fuzz LibFuzzer.cpp)
  target_link_libraries(prof-fuzz PRIVATE ProfFuzzTargets)
  target_link_options(prof-fuzz PRIVATE -fsanitize=fuzzer)
endif()
