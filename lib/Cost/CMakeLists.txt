set(models Models/Attention.cpp Models/Conv.cpp Models/GroupedMatmul.cpp
           Models/Matmul.cpp Models/Streaming.cpp Models/TiledMatmul.cpp)
# Each gives its own constants the same names.
set_source_files_properties(${models} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_prof_library(ProfCost
  SOURCES BuiltInDevices.cpp Ceilings.cpp Connection.cpp CostDB.cpp CostRecord.cpp
          CsvTable.cpp DescriptionFile.cpp DeviceDescription.cpp DeviceFigures.cpp
          DeviceModel.cpp FittedModel.cpp KernelKey.cpp KernelShape.cpp
          LeastSquares.cpp MatmulModel.cpp MatmulShape.cpp MatmulTable.cpp
          Migrations.cpp Peaks.cpp RuntimeDescription.cpp ShapeJson.cpp TextFormat.cpp
          ${models}
  LINK ProfSupport SQLite::SQLite3)
target_include_directories(ProfCost SYSTEM PRIVATE ${PROF_EIGEN_INCLUDE_DIR})

prof_embed_descriptions(BuiltInDevices.cpp BuiltInDevices.inc devices
  a100 a100-40gb a100-pcie a100-pcie-40gb b200 h100 h100-96gb h200 l4 p100-pcie p4 t4 v100
  v100-pcie)
prof_embed_descriptions(RuntimeDescription.cpp BuiltInRuntimes.inc runtimes prof pytorch megatron)
prof_embed_descriptions(BuiltInDevices.cpp BuiltInKernels.inc runtimes pytorch-kernels)

add_prof_library(ProfCalibration INTERNAL
  SOURCES Calibration/Boosting.cpp Calibration/Calibrate.cpp Calibration/Fit.cpp
          Calibration/KernelTables.cpp Calibration/Probes.cpp Calibration/Routing.cpp
  LINK ProfCost)
