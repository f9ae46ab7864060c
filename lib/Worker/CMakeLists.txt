add_prof_library(ProfWorker
  SOURCES Channel.cpp Client.cpp DeviceLock.cpp Fill.cpp Gemms.cpp JobFile.cpp
          Process.cpp Protocol.cpp QueueTimers.cpp Sampler.cpp Server.cpp
          Steps.cpp
  LINK ProfSupport nlohmann_json::nlohmann_json Threads::Threads)
add_prof_library(ProfWorkerMain INTERNAL
  SOURCES WorkerMain.cpp LINK ProfCommandLine ProfWorker)

# Apart, so that the plain workers need no MPI.
if(MPI_FOUND AND NOT PROF_WORKER_ONLY)
  add_prof_library(ProfRanks INTERNAL
    SOURCES Ranks/MpiCommunicator.cpp LINK ProfWorker MPI::MPI_CXX)
  if(TARGET ProfNccl)
    add_prof_library(ProfRanksNccl INTERNAL
      SOURCES Ranks/NcclCommunicator.cpp LINK ProfRanks ProfNccl)
  endif()
endif()
