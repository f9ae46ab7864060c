add_prof_library(ProfConversion MLIR
  SOURCES BranchCounts.cpp CallSiteTree.cpp Collectives.cpp ControlFlow.cpp
          Converter.cpp DeviceGroups.cpp ElementType.cpp Exchanges.cpp
          HostMemory.cpp Lowering.cpp Registry.cpp RunCounts.cpp TripCount.cpp
          Unpartitioned.cpp
          Arith/ArithToProf.cpp
          ATen/ATenToProf.cpp ATen/Attention.cpp ATen/Call.cpp ATen/Convolutions.cpp
          ATen/Indexing.cpp ATen/Maps.cpp ATen/Matmuls.cpp ATen/Reductions.cpp
          ATen/Rules.cpp
          Linalg/LinalgMatmuls.cpp Linalg/LinalgToProf.cpp
          LoopNest/LoopNestToProf.cpp
          MLProgram/MLProgramToProf.cpp
          StableHLO/Attention.cpp StableHLO/AttentionCalls.cpp
          StableHLO/AttentionComposites.cpp StableHLO/Elementwise.cpp
          StableHLO/GroupedMatmuls.cpp StableHLO/PackedTypes.cpp
          StableHLO/ForeignKernels.cpp StableHLO/TransformerEngine.cpp
          StableHLO/HloOp.cpp StableHLO/IndexingOps.cpp StableHLO/MatmulOps.cpp
          StableHLO/NormalizationOps.cpp StableHLO/RandomOps.cpp
          StableHLO/ReductionOps.cpp StableHLO/ShapeOps.cpp
          StableHLO/SpecialFunctions.cpp StableHLO/StablehloToProf.cpp
          Tensor/TensorToProf.cpp
          TmTensor/TmTensorToProf.cpp
          Tosa/TosaToProf.cpp
          Xla/KernelKeys.cpp Xla/XlaToProf.cpp
  LINK ProfSharding)
