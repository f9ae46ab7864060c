find_package(OpenCL QUIET)
find_path(PROF_OPENCL_HPP_DIR CL/opencl.hpp HINTS ${OpenCL_INCLUDE_DIRS})
find_path(PROF_CLBLAST_INCLUDE_DIR clblast.h)
find_library(PROF_CLBLAST_LIBRARY clblast)
if(NOT OpenCL_FOUND OR NOT PROF_OPENCL_HPP_DIR OR NOT PROF_CLBLAST_INCLUDE_DIR
   OR NOT PROF_CLBLAST_LIBRARY)
  message(STATUS "prof-worker-opencl is left out: it needs the OpenCL loader, "
                 "CL/opencl.hpp and CLBlast")
  return()
endif()

add_prof_library(ProfWorkerOpenCL INTERNAL
  SOURCES Attention.cpp Blas.cpp Compiler.cpp Devices.cpp Memory.cpp
          OpenCLBackend.cpp Program.cpp Queue.cpp
  LINK ProfWorker ${PROF_CLBLAST_LIBRARY} OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_include_directories(ProfWorkerOpenCL SYSTEM PRIVATE
  ${PROF_OPENCL_HPP_DIR} ${PROF_CLBLAST_INCLUDE_DIR})
target_compile_definitions(ProfWorkerOpenCL PRIVATE CL_HPP_ENABLE_EXCEPTIONS
  CL_HPP_MINIMUM_OPENCL_VERSION=120 CL_HPP_TARGET_OPENCL_VERSION=120
  CL_TARGET_OPENCL_VERSION=120)

add_executable(prof-worker-opencl prof-worker-opencl.cpp)
target_link_libraries(prof-worker-opencl PRIVATE ProfWorkerOpenCL ProfWorkerMain)
if(TARGET ProfRanks)
  add_executable(prof-rank-opencl prof-rank-opencl.cpp)
  target_link_libraries(prof-rank-opencl PRIVATE
    ProfWorkerOpenCL ProfRanks ProfCommandLine)
endif()
