add_prof_library(ProfAnalysis MLIR
  SOURCES Attribution.cpp BufferPacking.cpp BufferPlan.cpp CallSiteContexts.cpp
          CostTable.cpp CostUpdate.cpp Fingerprint.cpp KernelTable.cpp
          ReadCosts.cpp Scopes.cpp StoredKernels.cpp SyntheticInputs.cpp
          WriteCosts.cpp
          Step/PredictedTimeline.cpp Step/StepEstimate.cpp Step/StepGraph.cpp
  LINK ProfConversion ProfSim ProfTrace ProfWorker)
