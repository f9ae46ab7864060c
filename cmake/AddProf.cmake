# add_prof_library(<name> [MLIR] [SHARED] [INTERNAL] SOURCES ... [LINK ...])
#
# MLIR marks a library that may include and link MLIR. The others cannot, which
# keeps the workers and the database usable without it. An INTERNAL one is only
# for prof's own programs, and is not installed.
function(add_prof_library name)
  cmake_parse_arguments(ARG "MLIR;SHARED;INTERNAL" "" "SOURCES;LINK" ${ARGN})
  if(ARG_SHARED)
    add_library(${name} SHARED ${ARG_SOURCES})
    set_target_properties(${name} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  else()
    add_library(${name} STATIC ${ARG_SOURCES})
  endif()
  target_include_directories(${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  if(NOT ARG_SHARED)
    target_compile_features(${name} INTERFACE cxx_std_20)
  endif()
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  if(ARG_MLIR)
    foreach(folder ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
      target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${folder}>)
    endforeach()
    target_link_libraries(${name} PUBLIC MLIR LLVM)
    add_dependencies(${name} ProfIncGen)
    # Clang alone lets sources with other definitions share the header. Without
    # its timestamp, ccache can reuse what was compiled with it.
    if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
      target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
      if(NOT name STREQUAL ProfPrecompiledHeader AND NOT ARG_SHARED)
        target_precompile_headers(${name} REUSE_FROM ProfPrecompiledHeader)
      endif()
    endif()
  endif()
  if(NOT ARG_INTERNAL)
    string(REGEX REPLACE "^Prof" "" exported ${name})
    set_target_properties(${name} PROPERTIES EXPORT_NAME ${exported})
    install(TARGETS ${name} EXPORT ProfTargets COMPONENT development)
  endif()
endfunction()

# prof_embed_descriptions(<source> <output> <folder> <name>...)
#
# Writes a BuiltInFile for each share/prof/<folder>/<name>.json into <output>,
# which <source> includes.
function(prof_embed_descriptions source output folder)
  set(entries "")
  foreach(name ${ARGN})
    set(file ${PROJECT_SOURCE_DIR}/share/prof/${folder}/${name}.json)
    file(READ ${file} text)
    string(LENGTH "${text}" length)
    string(APPEND entries "BuiltInFile{\"${name}\", {R\"json(${text})json\", ${length}}},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@entries@" @ONLY)
  set_source_files_properties(${source} PROPERTIES
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
