add_prof_library(ProfCostModel MLIR
  SOURCES Candidates.cpp CostModel.cpp MeshCosts.cpp ProgramCosts.cpp
          Resharding.cpp
  LINK ProfProviders)
