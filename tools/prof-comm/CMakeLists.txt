add_executable(prof-comm prof-comm.cpp)
target_link_libraries(prof-comm PRIVATE ProfComm ProfCommandLine)

add_executable(prof-comm-sweep prof-comm-sweep.cpp)
target_link_libraries(prof-comm-sweep PRIVATE ProfCommSweep ProfCommandLine)
add_dependencies(prof-comm prof-comm-sweep)
