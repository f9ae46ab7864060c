add_prof_library(ProfSim
  SOURCES Memory.cpp Orders.cpp Simulator.cpp)
