# A test brings whole namespaces into scope.
set(CMAKE_UNITY_BUILD OFF)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
find_program(PROF_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_executable(prof-c-api-test Embedding/CApiTest.c)
target_link_libraries(prof-c-api-test PRIVATE ProfCAPI MLIRCAPIIR)

# Beside the oldest other LLVM that there is, or else a second copy of this one.
if(TARGET ProfSealed)
  file(GLOB others /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libLLVM-[0-9][0-9].so.1)
  list(APPEND others LLVM)
  list(GET others 0 other)
  add_executable(prof-sealed-test Embedding/SealedTest.c)
  target_link_libraries(prof-sealed-test PRIVATE ${other} ProfSealed)
endif()

add_library(HostLocale MODULE Embedding/HostLocale.cpp)
add_library(NoLocks MODULE NoLocks.cpp)

# The example is built as a user builds it: against an installed package.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_custom_command(OUTPUT auto-parallel/auto-parallel-opt
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix}
          --component development > installed.log
  COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/examples/auto-parallel
          -B auto-parallel -G ${CMAKE_GENERATOR} --log-level=WARNING
          -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
          -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
          -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
          -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
          -DCMAKE_EXE_LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}
  COMMAND ${CMAKE_COMMAND} --build auto-parallel
  DEPENDS ProfCAPI ProfPlugin ../examples/auto-parallel/AutoParallel.cpp)

add_custom_target(check-lit
  COMMAND ${PROF_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS prof-c-api-test prof-comm prof-db prof-diff prof-opt prof-run prof-trace
          prof-worker-cpu auto-parallel/auto-parallel-opt
  USES_TERMINAL)

add_executable(prof-benchmark-queries ../benchmarks/queries.cpp)
target_link_libraries(prof-benchmark-queries PRIVATE ProfCostModel ProfFrontend)

add_executable(prof-benchmark-estimates ../benchmarks/estimates.cpp)
target_link_libraries(prof-benchmark-estimates PRIVATE ProfCost)

add_subdirectory(fuzz)

find_package(GTest REQUIRED)
add_executable(prof-unit-tests
  unit/CostDBTest.cpp unit/FieldTextTest.cpp unit/ProtocolTest.cpp
  unit/PipelineTest.cpp unit/SamplingTest.cpp unit/SimCompilerTest.cpp
  unit/SimulatorTest.cpp unit/SweepGroupsTest.cpp
  unit/CostModelTest.cpp unit/ExtensionTest.cpp unit/HostTest.cpp
  unit/SweepDataTest.cpp unit/ChoiceProblemTest.cpp)
target_link_libraries(prof-unit-tests PRIVATE
  ProfAutoShard ProfFrontend GTest::gmock_main)
add_dependencies(prof-unit-tests prof-worker-cpu)

if(TARGET ProfWorkerCUDA)
  target_sources(prof-unit-tests PRIVATE unit/ActivityLogTest.cpp)
  target_link_libraries(prof-unit-tests PRIVATE ProfWorkerCUDA)

  # Under the driver's name, so that `device=auto` finds it once it is preloaded.
  add_library(FakeCuda SHARED
    FakeCuda/FakeCublasLt.cpp FakeCuda/FakeCupti.cpp FakeCuda/FakeRuntime.cpp)
  target_link_libraries(FakeCuda PRIVATE ProfCudaLibraries)
  set_target_properties(FakeCuda PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/FakeCuda)
endif()

if(TARGET FakeCuda AND TARGET ProfNccl AND MPI_FOUND)
  add_library(FakeNccl SHARED FakeCuda/FakeNccl.cpp)
  target_link_libraries(FakeNccl PRIVATE FakeCuda ProfNccl MPI::MPI_CXX)
  set_target_properties(FakeNccl PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/FakeCuda)
endif()

# These are preloaded into shells too, which have no sanitizer's runtime.
foreach(library FakeCuda FakeNccl HostLocale NoLocks)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -fno-sanitize=all)
    target_link_options(${library} PRIVATE -fno-sanitize=all)
  endif()
endforeach()
