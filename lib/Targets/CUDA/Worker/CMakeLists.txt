add_prof_library(ProfWorkerCUDA INTERNAL
  SOURCES ActivityLog.cpp ClockMonitor.cpp Conv.cpp CudaBackend.cpp Cudnn.cpp
          CuptiTimer.cpp EventTimer.cpp Gate.cpp Gemm.cpp GpuProgram.cpp
          GraphTimer.cpp L2Cache.cpp Modules.cpp Profiler.cpp Runtime.cpp
          Tuning.cpp
  LINK ProfWorker ProfCudaLibraries ${CMAKE_DL_LIBS})

if(PROF_CUDNN_FRONTEND_DIR AND PROF_NVRTC_LIBRARY)
  target_sources(ProfWorkerCUDA PRIVATE Attention.cpp)
  target_include_directories(ProfWorkerCUDA SYSTEM PRIVATE
    ${PROF_CUDNN_FRONTEND_DIR})
  # The headers are slow to optimise fully, and bring a second copy of JSON.
  set_source_files_properties(Attention.cpp PROPERTIES
    COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB)
else()
  message(STATUS "No cuDNN frontend headers: fused attention is left out")
  target_sources(ProfWorkerCUDA PRIVATE NoAttention.cpp)
endif()
