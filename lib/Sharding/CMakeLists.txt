add_prof_library(ProfSharding MLIR
  SOURCES ContractionRules.cpp IndexingRules.cpp LocalTypes.cpp RuleText.cpp
          ShapeRules.cpp Sharding.cpp ShardingRule.cpp
  LINK ProfDialect)
