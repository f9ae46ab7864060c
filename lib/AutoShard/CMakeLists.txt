add_prof_library(ProfAutoShard MLIR
  SOURCES Annotation.cpp AutoShard.cpp Choices.cpp Classes.cpp Explanation.cpp
          Graph.cpp GraphFacts.cpp ManualRegions.cpp
          PerDevice.cpp Report.cpp Space.cpp
          Solver/BranchAndBound.cpp Solver/MessagePassing.cpp
  LINK ProfCostModel ProfExport)
