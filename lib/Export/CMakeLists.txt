add_prof_library(ProfExport MLIR
  SOURCES Backends.cpp Breakdowns.cpp CostDiff.cpp CostText.cpp LayerCosts.cpp
          LayerTree.cpp OpCosts.cpp OpGroup.cpp Overview.cpp Report.cpp
          StepAdvice.cpp StepReport.cpp StepViews.cpp XlaProfile.cpp
          Graph/Columns.cpp Graph/DataLinks.cpp Graph/Dot.cpp Graph/Graphviz.cpp
          Graph/Periods.cpp Graph/ScopeTree.cpp Graph/WorkflowGraph.cpp
  LINK ProfProviders)
