add_prof_library(ProfConversion MLIR
  SOURCES BranchCounts.cpp Collectives.cpp ControlFlow.cpp Converter.cpp
          DeviceGroups.cpp ElementType.cpp Exchanges.cpp HostMemory.cpp
          Lowering.cpp RunCounts.cpp Sharding.cpp SiteTree.cpp TripCount.cpp
          Unpartitioned.cpp
          Arith/ArithToProf.cpp
          Linalg/LinalgProducts.cpp Linalg/LinalgToProf.cpp
          LoopNest/LoopNestToProf.cpp
          MLProgram/MLProgramToProf.cpp
          StableHLO/AttentionCalls.cpp StableHLO/Elementwise.cpp StableHLO/HloOp.cpp
          StableHLO/IndexingOps.cpp StableHLO/NormalizationOps.cpp
          StableHLO/ProductOps.cpp StableHLO/RandomOps.cpp
          StableHLO/ReductionOps.cpp StableHLO/ShapeOps.cpp
          StableHLO/SpecialFunctions.cpp StableHLO/StablehloToProf.cpp
          Tensor/TensorToProf.cpp
          TmTensor/TmTensorToProf.cpp
          Tosa/TosaToProf.cpp
  LINK ProfDialect ProfSupport)
