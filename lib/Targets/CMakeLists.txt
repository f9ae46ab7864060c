add_prof_library(ProfTargets MLIR
  SOURCES Registry.cpp
          CPU/Codegen/CpuMaps.cpp CPU/Codegen/CpuNorms.cpp
          CPU/Codegen/CpuReductions.cpp
          CPU/Codegen/CpuSort.cpp CPU/Codegen/CpuStage.cpp
          CPU/Codegen/CpuStageWriter.cpp
          CPU/CpuTarget.cpp
          CUDA/Codegen/CudaLibraryTypes.cpp
          CUDA/Codegen/GpuLoopNests.cpp CUDA/Codegen/GpuMaps.cpp
          CUDA/Codegen/GpuNorms.cpp
          CUDA/Codegen/GpuReductions.cpp CUDA/Codegen/GpuScans.cpp
          CUDA/Codegen/GpuScatters.cpp CUDA/Codegen/GpuSort.cpp
          CUDA/Codegen/GpuStage.cpp CUDA/Codegen/GpuStageWriter.cpp
          CUDA/Codegen/Ptx.cpp
          CUDA/CudaTarget.cpp
  LINK ProfCodegen ${CMAKE_DL_LIBS})
set_source_files_properties(CUDA/Codegen/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS PROF_LIBDEVICE="${PROF_LIBDEVICE}")

add_subdirectory(CPU/Worker)
if(TARGET ProfCudaLibraries)
  add_subdirectory(CUDA/Worker)
endif()
