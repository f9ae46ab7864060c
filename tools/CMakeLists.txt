function(add_prof_tool name)
  add_executable(${name} ${name}/${name}.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(${name} PRIVATE ${ARGN} ProfCommandLine)
  # Unlike a RUNPATH, an RPATH also finds the libraries' own libraries.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
endfunction()

add_prof_tool(prof-db ProfCalibration ProfWorker)
target_sources(prof-db PRIVATE prof-db/Calibrate.cpp prof-db/Probing.cpp)
add_prof_tool(prof-diff ProfExport ProfFrontend)
add_prof_tool(prof-trace ProfTrace)
add_prof_tool(prof-worker-cpu ProfWorkerCPU ProfWorkerMain)
add_prof_tool(prof-opt ProfFrontend ProfTransforms)
add_prof_tool(prof-run ProfFrontend ProfProviders)
target_sources(prof-run PRIVATE prof-run/Launcher.cpp prof-run/Npy.cpp
  prof-run/PipelineRank.cpp)
add_subdirectory(prof-comm)

foreach(script prof-torch prof-worker-pytorch prof-worker-xla)
  configure_file(${script}/${script} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${script} COPYONLY)
  install(PROGRAMS ${script}/${script} TYPE BIN COMPONENT programs)
endforeach()
# prof-torch needs it wherever it has prof-opt.
add_dependencies(prof-opt ProfCudaStandIn prof-db)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/prof)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/mlir_prof
     ${PROJECT_BINARY_DIR}/share/prof/mlir_prof SYMBOLIC)
if(TARGET ProfRanks)
  add_prof_tool(prof-rank-cpu ProfRanks ProfWorkerCPU)
endif()
if(TARGET ProfRanksNccl)
  add_prof_tool(prof-rank-cuda ProfRanksNccl ProfWorkerCUDA)
  set_target_properties(prof-rank-cuda PROPERTIES
    BUILD_RPATH "${PROF_CUDA_LIBRARY_DIRS}")
endif()
if(TARGET ProfWorkerCUDA)
  add_subdirectory(prof-worker-cuda)
endif()
