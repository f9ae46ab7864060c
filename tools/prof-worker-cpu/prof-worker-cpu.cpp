#include "prof/Targets/CPU/CpuBackend.h"
#include "prof/Worker/WorkerMain.h"

int main(int argc, char **argv) {
  using namespace mlir::prof::worker;
  WorkerCommandLine line("prof-worker-cpu");
  return line.run(argc, argv, [&] { return line.runWorker(createCpuBackend); });
}
