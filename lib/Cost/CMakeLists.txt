add_prof_library(ProfCost
  SOURCES BuiltInDevices.cpp Ceilings.cpp Connection.cpp CostDB.cpp CostRecord.cpp
          CsvTable.cpp DescriptionFile.cpp DeviceDescription.cpp DeviceFigures.cpp
          DeviceModel.cpp FittedModel.cpp KernelKey.cpp KernelShape.cpp
          LeastSquares.cpp MatmulModel.cpp MatmulShape.cpp MatmulTable.cpp
          Migrations.cpp Peaks.cpp ShapeJson.cpp TextFormat.cpp
          Models/Attention.cpp Models/Conv.cpp Models/GroupedMatmul.cpp
          Models/Matmul.cpp Models/Streaming.cpp Models/TiledMatmul.cpp
  LINK ProfSupport SQLite::SQLite3)
target_include_directories(ProfCost SYSTEM PRIVATE ${PROF_EIGEN_INCLUDE_DIR})

set(devices "")
foreach(name a100 a100-40gb a100-pcie b200 h100 h200 l4 t4 v100)
  set(file ${PROJECT_SOURCE_DIR}/share/prof/devices/${name}.json)
  file(READ ${file} text)
  string(LENGTH "${text}" length)
  string(APPEND devices "BuiltIn{\"${name}\", {R\"json(${text})json\", ${length}}},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
file(CONFIGURE OUTPUT BuiltInDevices.inc CONTENT "@devices@" @ONLY)
set_source_files_properties(BuiltInDevices.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_prof_library(ProfCalibration INTERNAL
  SOURCES Calibration/Boosting.cpp Calibration/Calibrate.cpp Calibration/Fit.cpp
          Calibration/KernelTables.cpp Calibration/Probes.cpp Calibration/Routing.cpp
  LINK ProfCost)
