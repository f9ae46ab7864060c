add_prof_library(ProfExport MLIR
  SOURCES Backends.cpp Breakdowns.cpp CostDiff.cpp LayerCosts.cpp OpCosts.cpp
          Report.cpp StepReport.cpp StepViews.cpp XlaProfile.cpp
          Graph/DataLinks.cpp Graph/Dot.cpp Graph/Graphviz.cpp Graph/ScopeTree.cpp
          Graph/WorkflowGraph.cpp
  LINK ProfProviders)
