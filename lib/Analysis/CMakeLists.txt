add_prof_library(ProfAnalysis MLIR
  SOURCES BufferPacking.cpp BufferPlan.cpp CallSiteContexts.cpp
          CostAttributes.cpp CostTable.cpp CostUpdate.cpp Fingerprint.cpp
          Scopes.cpp SyntheticInputs.cpp
          Step/PredictedTimeline.cpp Step/StepEstimate.cpp Step/StepGraph.cpp
  LINK ProfConversion ProfSim ProfTrace ProfWorker)
