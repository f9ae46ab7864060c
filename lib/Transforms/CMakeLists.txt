add_prof_library(ProfTransforms MLIR
  SOURCES CombineAllReduces.cpp DialectPasses.cpp EstimateStep.cpp
          ExportPasses.cpp Passes.cpp Registration.cpp ShardingPasses.cpp
  LINK ProfAutoShard)
