add_prof_library(ProfCValues MLIR INTERNAL SOURCES Values.cpp LINK ProfTransforms)

# Shared, so that a C program needs none of the other libraries.
add_prof_library(ProfCAPI MLIR SHARED SOURCES CostModel.cpp)
target_link_libraries(ProfCAPI PRIVATE ProfCValues)

# libprof.so. Every target of prof's and of MLIR's links the shared libLLVM, so
# this takes their archives as plain files.
file(GLOB upstream ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
if(NOT EXISTS ${LLVM_LIBRARY_DIR}/libMLIRIR.a OR NOT EXISTS ${LLVM_LIBRARY_DIR}/libLLVMSupport.a)
  message(STATUS "No static MLIR and LLVM: libprof.so is not built")
  return()
endif()
add_prof_library(ProfSealedAPI MLIR INTERNAL SOURCES Sealed.cpp LINK ProfCValues ProfFrontend)
target_compile_definitions(ProfSealedAPI PRIVATE PROF_VERSION="${PROF_VERSION}")
set(own "")
foreach(name CValues Transforms AutoShard Export CostModel Providers Analysis Targets
             Codegen Conversion Sharding Dialect Frontend Trace Comm Worker Sim Cost Support)
  list(APPEND own $<TARGET_FILE:Prof${name}>)
endforeach()
find_library(PROF_ZSTD_LIBRARY zstd REQUIRED)

add_library(ProfSealed SHARED $<TARGET_OBJECTS:ProfSealedAPI>)
add_dependencies(ProfSealed ProfSealedAPI)
set_target_properties(ProfSealed PROPERTIES
  OUTPUT_NAME prof LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/Sealed.map;${own}")
target_include_directories(ProfSealed INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(ProfSealed PRIVATE
  -Wl,--start-group ${own} ${upstream} -Wl,--end-group
  SQLite::SQLite3 simdjson::simdjson Iconv::Iconv Threads::Threads ZLIB::ZLIB
  ${PROF_RE2_LIBRARY} ${PROF_ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
# It holds thread-local data with destructors, so it is never unloaded.
target_link_options(ProfSealed PRIVATE "SHELL:${CMAKE_EXE_LINKER_FLAGS}"
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Sealed.map
  LINKER:--gc-sections,--strip-all,--disable-new-dtags,-z,nodelete)
if(NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  target_link_options(ProfSealed PRIVATE LINKER:--no-undefined)
endif()
install(TARGETS ProfSealed COMPONENT programs)
