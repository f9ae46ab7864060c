add_prof_library(ProfProviders MLIR
  SOURCES CallProvider.cpp CostProvider.cpp DeviceAttribute.cpp DeviceSession.cpp
          EarlierCosts.cpp Findings.cpp Gaps.cpp Measure.cpp ModuleProviders.cpp
          OpTimeProvider.cpp StepCosts.cpp
          Comm/ClusterAttribute.cpp Comm/ClusterProvider.cpp Comm/CommCosts.cpp
          Database/Devices.cpp Database/StoredDevice.cpp
          Database/StoredParts.cpp Database/TimedKernel.cpp
          Model/ModelProviders.cpp
          Native/CeilingJobs.cpp Native/Isolated.cpp Native/IsolatedJobs.cpp
          Native/JobFiles.cpp Native/WholeProgram.cpp Native/WorkerProvider.cpp
          Native/Workers.cpp
          PyTorch/PyTorch.cpp
          Trace/ImportedTraces.cpp Trace/TraceMatcher.cpp Trace/TracedCosts.cpp
          Xla/CallSiteNames.cpp Xla/FitToStep.cpp Xla/Profile.cpp Xla/Xla.cpp
          Xla/XlaKernels.cpp
  LINK ProfAnalysis ProfComm ProfTargets)

# PyTorch asks for the driver by this name, and then finds this one loaded.
add_library(ProfCudaStandIn MODULE PyTorch/StandIn.cpp)
set_target_properties(ProfCudaStandIn PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/prof)
target_link_options(ProfCudaStandIn PRIVATE LINKER:-soname,libcuda.so.1)
# Python loads it, and has no sanitizer's runtime.
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_compile_options(ProfCudaStandIn PRIVATE -fno-sanitize=all,fuzzer-no-link)
endif()
target_link_libraries(ProfCudaStandIn PRIVATE ${CMAKE_DL_LIBS})
