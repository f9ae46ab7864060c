# What the CUDA worker needs: nlohmann/json, CLI11 and, if they are there, the
# CUDA libraries, as the target ProfCudaLibraries.

find_package(Iconv REQUIRED)
find_package(Threads REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX QUIET)

set(PROF_JSON_INCLUDE_DIR "" CACHE PATH "A folder that holds nlohmann/json.hpp")
if(PROF_JSON_INCLUDE_DIR)
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json
    INTERFACE ${PROF_JSON_INCLUDE_DIR})
else()
  find_package(nlohmann_json 3.11 REQUIRED)
endif()

find_path(PROF_CLI11_INCLUDE_DIR CLI/CLI.hpp HINTS ${PROF_JSON_INCLUDE_DIR} REQUIRED)

# CMake's own module needs nvcc and unversioned library names, which NVIDIA's
# wheels lack. A toolkit and wheels may also each hold only some libraries.
set(PROF_CUDA_PATH "" CACHE STRING "CUDA and cuDNN folders to search first")
find_program(PROF_NVCC nvcc)
find_program(PROF_PYTHON python3 HINTS ${PROJECT_BINARY_DIR}/venv/bin NO_CACHE)
set(roots ${PROF_CUDA_PATH} $ENV{CUDA_HOME} $ENV{CUDA_PATH} $ENV{CUDNN_PATH})
if(PROF_NVCC)
  file(REAL_PATH ${PROF_NVCC} nvcc)
  get_filename_component(toolkit ${nvcc}/../.. ABSOLUTE)
  list(APPEND roots ${toolkit})
endif()
list(APPEND roots /usr/local/cuda)
if(PROF_PYTHON)
  execute_process(
    COMMAND ${PROF_PYTHON} -c "import sys; print(*sys.path[1:], sep=';', end='')"
    OUTPUT_VARIABLE sites ERROR_QUIET)
  foreach(site IN LISTS sites)
    file(GLOB wheels ${site}/nvidia/*)
    list(APPEND roots ${wheels} ${site})
  endforeach()
endif()

find_file(PROF_LIBDEVICE libdevice.10.bc HINTS ${roots}
          PATH_SUFFIXES nvvm/libdevice)
if(NOT PROF_ENABLE_CUDA)
  return()
endif()
find_path(PROF_CUDNN_FRONTEND_DIR cudnn_frontend.h HINTS ${roots}
          PATH_SUFFIXES include)

set(missing "")
set(includes "")
set(libraries "")
set(PROF_CUDA_LIBRARY_DIRS "")
foreach(header cuda_runtime_api.h crt/host_config.h nv/target cublasLt.h cudnn.h
               cupti.h nvJitLink.h)
  string(MAKE_C_IDENTIFIER PROF_CUDA_${header} variable)
  find_path(${variable} ${header} HINTS ${roots}
            PATH_SUFFIXES include include/cccl extras/CUPTI/include)
  if(${variable})
    list(APPEND includes ${${variable}})
  else()
    list(APPEND missing ${header})
  endif()
endforeach()
foreach(name cudart cublasLt cudnn cupti nvJitLink nvrtc)
  string(TOUPPER PROF_${name}_LIBRARY variable)
  find_library(${variable}
    NAMES ${name} lib${name}.so.13 lib${name}.so.12 lib${name}.so.9
    NAMES_PER_DIR HINTS ${roots} PATH_SUFFIXES lib64 lib extras/CUPTI/lib64)
  # Only fused attention needs NVRTC.
  if(${variable})
    get_filename_component(folder ${${variable}} DIRECTORY)
    list(APPEND PROF_CUDA_LIBRARY_DIRS ${folder})
    list(APPEND libraries ${${variable}})
  elseif(NOT name STREQUAL nvrtc)
    list(APPEND missing lib${name})
  endif()
endforeach()

find_path(PROF_NCCL_INCLUDE_DIR nccl.h HINTS ${roots} PATH_SUFFIXES include)
find_library(PROF_NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
             HINTS ${roots} PATH_SUFFIXES lib64 lib)
if(NOT missing AND PROF_NCCL_INCLUDE_DIR AND PROF_NCCL_LIBRARY)
  add_library(ProfNccl INTERFACE IMPORTED)
  target_include_directories(ProfNccl
    INTERFACE ${PROF_NCCL_INCLUDE_DIR} ${includes})
  target_link_libraries(ProfNccl
    INTERFACE ${PROF_NCCL_LIBRARY} ${PROF_CUDART_LIBRARY})
endif()

if(NOT missing)
  list(REMOVE_DUPLICATES PROF_CUDA_LIBRARY_DIRS)
  add_library(ProfCudaLibraries INTERFACE IMPORTED)
  target_include_directories(ProfCudaLibraries INTERFACE ${includes})
  target_link_libraries(ProfCudaLibraries INTERFACE ${libraries})
elseif(PROF_WORKER_ONLY)
  message(FATAL_ERROR "CUDA is incomplete; not found: ${missing}. Name its "
                      "folders in PROF_CUDA_PATH, or set PROF_ENABLE_CUDA=OFF.")
else()
  message(STATUS "prof-worker-cuda is left out; not found: ${missing}")
endif()

# Debian packages no CMake files for RE2. The workers alone can do without it.
find_path(PROF_RE2_INCLUDE_DIR re2/re2.h)
find_library(PROF_RE2_LIBRARY re2)
function(prof_link_re2 target)
  target_include_directories(${target} SYSTEM PRIVATE ${PROF_RE2_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${PROF_RE2_LIBRARY})
endfunction()
