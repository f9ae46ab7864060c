add_prof_library(ProfCost
  SOURCES Connection.cpp CostDB.cpp CostRecord.cpp Datasheets.cpp
          DeviceModel.cpp MatmulModel.cpp MatmulShape.cpp MatmulTable.cpp
          TextFormat.cpp
  LINK ProfWorker SQLite::SQLite3)
