add_executable(prof-worker-cuda prof-worker-cuda.cpp)
target_link_libraries(prof-worker-cuda PRIVATE ProfWorkerCUDA ProfWorkerMain)
# Unlike a RUNPATH, an RPATH also serves the libraries that cuDNN loads later.
target_link_options(prof-worker-cuda PRIVATE LINKER:--disable-new-dtags)
set_target_properties(prof-worker-cuda PROPERTIES
  BUILD_RPATH "${PROF_CUDA_LIBRARY_DIRS}")
