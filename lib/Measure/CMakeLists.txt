add_prof_library(ProfMeasure MLIR
  SOURCES Attribution.cpp Ceilings.cpp ClusterAttribute.cpp CommCosts.cpp
          Devices.cpp EarlierCosts.cpp ImportedTraces.cpp Isolated.cpp
          IsolatedJobs.cpp JobFiles.cpp Kernels.cpp Measure.cpp StoredDevice.cpp
          TraceMatcher.cpp TracedCosts.cpp WholeProgram.cpp Workers.cpp
          Xla/FitToStep.cpp Xla/Profile.cpp Xla/SiteNames.cpp Xla/Xla.cpp
  LINK ProfAnalysis ProfCodegen ProfComm ProfCostDB ProfTrace ProfWorker ${CMAKE_DL_LIBS})
