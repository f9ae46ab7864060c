add_prof_library(ProfWorkerCPU INTERNAL
  SOURCES Attention.cpp Conv.cpp CpuBackend.cpp Gemm.cpp Jit.cpp
          LibraryVersions.cpp Memory.cpp Program.cpp Threads.cpp Timers.cpp
  LINK ProfWorker LLVM ${PROF_DNNL_LIBRARY} ${PROF_OPENBLAS_LIBRARY}
       -l:libgomp.so.1)
target_include_directories(ProfWorkerCPU SYSTEM PRIVATE
  ${LLVM_INCLUDE_DIRS} ${PROF_DNNL_INCLUDE_DIR} ${PROF_OPENBLAS_INCLUDE_DIR}
  ${PROF_EIGEN_INCLUDE_DIR})
prof_link_re2(ProfWorkerCPU)
