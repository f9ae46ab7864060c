add_prof_library(ProfProviders MLIR
  SOURCES Attribution.cpp Devices.cpp EarlierCosts.cpp Kernels.cpp Measure.cpp
          StoredDevice.cpp
          Comm/ClusterAttribute.cpp Comm/CommCosts.cpp
          Native/CeilingJobs.cpp Native/Isolated.cpp Native/IsolatedJobs.cpp
          Native/JobFiles.cpp Native/WholeProgram.cpp Native/Workers.cpp
          Trace/ImportedTraces.cpp Trace/TraceMatcher.cpp Trace/TracedCosts.cpp
          Xla/CallSiteNames.cpp Xla/FitToStep.cpp Xla/Profile.cpp Xla/Xla.cpp
  LINK ProfAnalysis ProfComm ProfTargets)
