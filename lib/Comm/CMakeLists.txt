add_prof_library(ProfComm
  SOURCES BuiltInFabrics.cpp ClusterFile.cpp ClusterFit.cpp ClusterQuery.cpp
          ClusterViews.cpp Collective.cpp Curve.cpp Extrapolation.cpp Fabric.cpp
          Huber.cpp JsonLog.cpp LogRun.cpp Route.cpp Sweep.cpp SweepData.cpp
          SweepGroups.cpp
  LINK ProfSupport nlohmann_json::nlohmann_json)
prof_embed_descriptions(BuiltInFabrics.cpp BuiltInClusters.inc clusters
  dgx-a100 dgx-h100 dgx-h200 dgx-b200)
if(PROF_RE2_INCLUDE_DIR AND PROF_RE2_LIBRARY)
  target_sources(ProfComm PRIVATE TextLog.cpp)
  prof_link_re2(ProfComm)
else()
  message(STATUS "No RE2: prof-comm cannot read the text of nccl-tests")
  target_sources(ProfComm PRIVATE NoTextLog.cpp)
endif()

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
