# The programs, the package that find_package(Prof) finds, and the archive.

include(CMakePackageConfigHelpers)

add_custom_target(programs)
foreach(program prof-comm prof-comm-sweep prof-db prof-diff prof-opt prof-rank-cpu
                prof-rank-cuda prof-rank-opencl prof-run prof-trace prof-worker-cpu
                prof-worker-cuda prof-worker-opencl)
  if(TARGET ${program})
    install(TARGETS ${program} COMPONENT programs)
    add_dependencies(programs ${program})
  endif()
endforeach()
if(TARGET ProfSealed)
  add_dependencies(programs ProfSealed)
endif()
if(TARGET ProfCudaStandIn)
  install(TARGETS ProfCudaStandIn DESTINATION lib/prof COMPONENT programs)
  add_dependencies(programs ProfCudaStandIn)
endif()
install(DIRECTORY share/prof/clusters share/prof/devices share/prof/runtimes
        DESTINATION share/prof COMPONENT programs)
install(DIRECTORY python/mlir_prof DESTINATION share/prof COMPONENT python
        PATTERN __pycache__ EXCLUDE)
if(SKBUILD)
  install(FILES cmake/wheel/mlir_prof.py DESTINATION share/prof COMPONENT programs)
endif()

# For the wheel and the archive, which go to machines that have no MLIR.
foreach(program prof-opt prof-worker-cpu prof-worker-opencl)
  if(TARGET ${program})
    string(APPEND bundled " \"$<TARGET_FILE:${program}>\"")
  endif()
endforeach()
install(CODE "
  set(programs ${bundled})
  include(\"${PROJECT_SOURCE_DIR}/cmake/ProfBundleLibraries.cmake\")"
  COMPONENT libraries EXCLUDE_FROM_ALL)

install(DIRECTORY include/prof include/prof-c ${PROJECT_BINARY_DIR}/include/prof
        TYPE INCLUDE COMPONENT development
        FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN *.def
        PATTERN CMakeFiles EXCLUDE)

set(folder lib/cmake/Prof)
install(EXPORT ProfTargets NAMESPACE Prof:: DESTINATION ${folder}
        COMPONENT development)
configure_package_config_file(cmake/ProfConfig.cmake.in ProfConfig.cmake
                              INSTALL_DESTINATION ${folder})
write_basic_package_version_file(ProfConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ProfConfig.cmake
              ${PROJECT_BINARY_DIR}/ProfConfigVersion.cmake
        DESTINATION ${folder} COMPONENT development)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME prof-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
foreach(component programs python libraries development)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} prof ${component} /)
endforeach()
include(CPack)
