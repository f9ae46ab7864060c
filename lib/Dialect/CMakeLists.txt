add_prof_library(ProfDialect MLIR
  SOURCES AttentionOp.cpp ConstantEvaluator.cpp CostOpInterface.cpp
          DeadCode.cpp FoldedKernels.cpp Fusion.cpp InPlace.cpp
          LibraryFolds.cpp Origin.cpp ProfOps.cpp Shapes.cpp Simplify.cpp
          TensorBuilder.cpp Verifiers.cpp Work.cpp)
