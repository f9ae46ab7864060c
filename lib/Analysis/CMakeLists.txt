add_prof_library(ProfSimulator
  SOURCES Step/Memory.cpp Step/Orders.cpp Step/Simulator.cpp)

add_prof_library(ProfAnalysis MLIR
  SOURCES BufferPacking.cpp BufferPlan.cpp CostAttributes.cpp CostTable.cpp
          CostUpdate.cpp Fingerprint.cpp MadeUpInputs.cpp Scopes.cpp
          SiteContexts.cpp
          Step/PredictedTimeline.cpp Step/StepEstimate.cpp Step/StepGraph.cpp
  LINK ProfConversion ProfSimulator ProfWorker)

# Apart, since it can have candidates measured.
add_prof_library(ProfCostModel MLIR
  SOURCES Model/Candidates.cpp Model/CostModel.cpp Model/MeshCosts.cpp
          Model/ProgramCosts.cpp Model/Resharding.cpp
  LINK ProfMeasure)
