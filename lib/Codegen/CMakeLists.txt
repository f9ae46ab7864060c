add_prof_library(ProfCodegen MLIR
  SOURCES AttentionCalls.cpp
          ConvCalls.cpp ElementEmitter.cpp GemmCalls.cpp Index.cpp
          KernelBuilder.cpp Lanes.cpp LibraryTypes.cpp LoopNests.cpp
          LoopStage.cpp LowerToLLVM.cpp NumberFormats.cpp ParallelLoops.cpp
          ProductSlices.cpp
          CPU/CpuMaps.cpp CPU/CpuReductions.cpp CPU/CpuSort.cpp CPU/CpuStage.cpp
          CPU/CpuStageWriter.cpp
          GPU/GpuLoopNests.cpp GPU/GpuMaps.cpp GPU/GpuReductions.cpp
          GPU/GpuScans.cpp GPU/GpuScatters.cpp GPU/GpuSort.cpp GPU/GpuStage.cpp
          GPU/GpuStageWriter.cpp GPU/Ptx.cpp
  LINK ProfDialect ProfWorker)
target_include_directories(ProfCodegen PRIVATE .)
set_source_files_properties(GPU/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS PROF_LIBDEVICE="${PROF_LIBDEVICE}")
