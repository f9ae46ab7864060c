add_prof_library(ProfTargets MLIR
  SOURCES Registry.cpp
          CPU/Codegen/CpuMaps.cpp CPU/Codegen/CpuNorms.cpp
          CPU/Codegen/CpuReductions.cpp
          CPU/Codegen/CpuSort.cpp CPU/Codegen/CpuStage.cpp
          CPU/Codegen/CpuStageWriter.cpp
          CPU/CpuTarget.cpp
          CUDA/Codegen/CudaLibraryTypes.cpp
          CUDA/Codegen/Ptx.cpp
          CUDA/CudaTarget.cpp
          GPU/GpuLoopNests.cpp GPU/GpuMaps.cpp GPU/GpuMatmuls.cpp
          GPU/GpuNorms.cpp GPU/GpuReductions.cpp GPU/GpuScans.cpp
          GPU/GpuScatters.cpp GPU/GpuSort.cpp GPU/GpuStage.cpp
          GPU/GpuStageWriter.cpp
          OpenCL/Codegen/Expressions.cpp OpenCL/Codegen/Helpers.cpp
          OpenCL/Codegen/Lowering.cpp OpenCL/Codegen/Statements.cpp
          OpenCL/Codegen/Values.cpp
          OpenCL/OpenCLTarget.cpp
  LINK ProfCodegen ${CMAKE_DL_LIBS})
set_source_files_properties(CUDA/Codegen/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS PROF_LIBDEVICE="${PROF_LIBDEVICE}")

add_subdirectory(CPU/Worker)
if(TARGET ProfCudaLibraries)
  add_subdirectory(CUDA/Worker)
endif()
if(PROF_ENABLE_OPENCL)
  add_subdirectory(OpenCL/Worker)
endif()
