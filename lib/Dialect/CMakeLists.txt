add_prof_library(ProfDialect MLIR
  SOURCES IR/AttentionOp.cpp IR/ConstantEvaluator.cpp IR/CostOpInterface.cpp
          IR/EagerOps.cpp
          IR/FftOp.cpp IR/FusedMatmulOp.cpp IR/FusionOp.cpp IR/GroupedMatmulOp.cpp
          IR/HloAttributes.cpp IR/Kernels.cpp IR/LoopNestOp.cpp IR/MatmulOps.cpp IR/NormOp.cpp
          IR/OpAttributes.cpp IR/Origin.cpp IR/Precision.cpp IR/ProfOps.cpp
          IR/Shapes.cpp IR/TensorBuilder.cpp IR/Verifiers.cpp IR/Work.cpp
          Transforms/Algebra.cpp Transforms/DeadCode.cpp Transforms/FoldedKernels.cpp
          Transforms/Fusion.cpp Transforms/InPlace.cpp
          Transforms/LibraryFolds.cpp Transforms/MergeMatmuls.cpp
          Transforms/MergeNorms.cpp Transforms/Merging.cpp Transforms/Simplify.cpp
  LINK ProfCost)
