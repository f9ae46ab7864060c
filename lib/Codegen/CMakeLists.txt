add_prof_library(ProfCodegen MLIR
  SOURCES ConvCalls.cpp ElementEmitter.cpp Index.cpp KernelBuilder.cpp Lanes.cpp
          LibraryTypes.cpp LoopNests.cpp LoopStage.cpp LowerToLLVM.cpp
          MatmulCalls.cpp MatmulSlices.cpp NumberFormats.cpp ParallelLoops.cpp
  LINK ProfDialect ProfWorker)
