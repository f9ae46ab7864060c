add_prof_library(ProfSharding MLIR
  SOURCES Sharding.cpp
  LINK ProfDialect)
