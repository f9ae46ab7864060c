add_prof_library(ProfSim
  SOURCES Combining.cpp Compiler.cpp LatencyHiding.cpp Memory.cpp Pipeline.cpp
          PipelineSchedules.cpp Player.cpp Programs.cpp Simulator.cpp Visit.cpp
  LINK ProfSupport)
