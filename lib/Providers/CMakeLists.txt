add_prof_library(ProfProviders MLIR
  SOURCES CostProvider.cpp DeviceAttribute.cpp DeviceSession.cpp
          EarlierCosts.cpp Findings.cpp Gaps.cpp Measure.cpp ModuleProviders.cpp
          OpTimeProvider.cpp StepCosts.cpp
          Comm/ClusterAttribute.cpp Comm/ClusterProvider.cpp Comm/CommCosts.cpp
          Database/Devices.cpp Database/StoredDevice.cpp
          Database/StoredParts.cpp Database/TimedKernel.cpp
          Model/ModelProviders.cpp
          Native/CeilingJobs.cpp Native/Isolated.cpp Native/IsolatedJobs.cpp
          Native/JobFiles.cpp Native/WholeProgram.cpp Native/WorkerProvider.cpp
          Native/Workers.cpp
          Trace/ImportedTraces.cpp Trace/TraceMatcher.cpp Trace/TracedCosts.cpp
          Xla/CallSiteNames.cpp Xla/FitToStep.cpp Xla/Profile.cpp Xla/Xla.cpp
  LINK ProfAnalysis ProfComm ProfTargets)
