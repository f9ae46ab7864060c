add_prof_library(ProfCost
  SOURCES Ceilings.cpp Connection.cpp CostDB.cpp CostRecord.cpp Datasheets.cpp
          DeviceModel.cpp KernelKey.cpp MatmulModel.cpp MatmulShape.cpp
          MatmulTable.cpp Migrations.cpp TextFormat.cpp
  LINK ProfSupport SQLite::SQLite3)
