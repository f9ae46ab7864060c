add_prof_library(ProfComm
  SOURCES ClusterFile.cpp ClusterFit.cpp ClusterQuery.cpp ClusterViews.cpp
          Collective.cpp Curve.cpp Huber.cpp JsonLog.cpp LogRun.cpp Sweep.cpp
          SweepData.cpp SweepGroups.cpp TextLog.cpp
  LINK ProfSupport nlohmann_json::nlohmann_json)

# Apart, so that fitting and querying need neither MPI nor NCCL.
add_prof_library(ProfCommSweep INTERNAL
  SOURCES Driver/SweepDriver.cpp LINK ProfComm Threads::Threads)
if(MPI_FOUND)
  target_sources(ProfCommSweep PRIVATE Driver/Mpi.cpp)
  target_link_libraries(ProfCommSweep PUBLIC MPI::MPI_CXX)
else()
  message(STATUS "No MPI: prof-comm can sweep only one rank")
  target_sources(ProfCommSweep PRIVATE Driver/NoMpi.cpp)
endif()
if(TARGET ProfNccl)
  target_sources(ProfCommSweep PRIVATE Driver/Nccl.cpp)
  target_link_libraries(ProfCommSweep PUBLIC ProfNccl)
else()
  target_sources(ProfCommSweep PRIVATE Driver/NoNccl.cpp)
endif()
