add_prof_library(ProfCodegen MLIR
  SOURCES AttentionCalls.cpp Codegen.cpp ConvCalls.cpp ElementEmitter.cpp
          FusedMatmuls.cpp GroupedCalls.cpp Index.cpp KernelBuilder.cpp Lanes.cpp
          LibraryTypes.cpp LoopNests.cpp LoopStage.cpp LowerToLLVM.cpp
          MatmulCalls.cpp MatmulSlices.cpp Norms.cpp NumberFormats.cpp
          ParallelLoops.cpp
  LINK ProfDialect ProfWorker)
