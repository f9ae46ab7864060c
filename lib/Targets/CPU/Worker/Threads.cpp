#include "Threads.h"

#include "prof/Support/Host.h"

#include <array>
#include <cstdlib>
#include <fcntl.h>
#include <fstream>
#include <sched.h>
#include <unistd.h>
#include <vector>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// oneDNN and OpenBLAS run on libgomp. Clang's pragmas would start a second
// pool, in libomp, that competes with it, so its stable ABI is called directly.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags);
int omp_get_thread_num();
int omp_get_num_threads();
void omp_set_num_threads(int count);
void omp_set_dynamic(int enabled);
int omp_get_num_places();
int omp_get_place_num_procs(int place);
void omp_get_place_proc_ids(int place, int *ids);
}
// NOLINTEND(readability-identifier-naming)

namespace mlir::prof::worker {

/// One descriptor per thread, on its scheduler statistics.
static std::vector<int> schedulerStatistics;

static void flushDenormalsToZero() {
#ifdef __x86_64__
  constexpr unsigned kFlushToZero = 0x8000, kDenormalsAreZero = 0x40;
  _mm_setcsr(_mm_getcsr() | kFlushToZero | kDenormalsAreZero);
#endif
}

void undoOpenMpBinding() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (int cpu : cpus)
      CPU_SET(cpu, &allowed);
  }
  if (CPU_COUNT(&allowed) > 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

void startThreads() {
  int count = getHostThreadCount();
  omp_set_dynamic(0);
  omp_set_num_threads(count);
  schedulerStatistics.assign(count, -1);

  cpu_set_t allowed;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
      if (CPU_ISSET(cpu, &allowed))
        cpus.push_back(cpu);

  onEveryThread([&](int thread) {
    flushDenormalsToZero();
    schedulerStatistics[thread] =
        open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    // With CPUs to spare, the scheduler finds idle ones better than we would.
    if (static_cast<int>(cpus.size()) != count)
      return;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpus[thread], &own);
    sched_setaffinity(0, sizeof(own), &own);
  });
}

int getThreadCount() { return static_cast<int>(schedulerStatistics.size()); }

void onEveryThread(llvm::function_ref<void(int)> body) {
  GOMP_parallel(
      [](void *data) {
        (*static_cast<decltype(body) *>(data))(omp_get_thread_num());
      },
      &body, getThreadCount(), 0);
}

void parallelFor(int64_t count,
                 llvm::function_ref<void(int64_t, int64_t)> body) {
  onEveryThread([&](int thread) {
    int64_t threads = omp_get_num_threads();
    int64_t begin = count * thread / threads;
    int64_t end = count * (thread + 1) / threads;
    if (begin < end)
      body(begin, end);
  });
}

/// Time that the hypervisor gave to other guests, in steps of a clock tick.
static double getStolenUs() {
  std::ifstream statistics("/proc/stat");
  std::string label;
  std::array<double, 8> ticks{};
  statistics >> label;
  for (double &column : ticks)
    statistics >> column;
  return ticks.back() * 1e6 / static_cast<double>(sysconf(_SC_CLK_TCK)) *
         getThreadCount() / static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
}

double getCpuWaitUs() {
  double nanoseconds = 0;
  for (int descriptor : schedulerStatistics) {
    std::array<char, 96> text{};
    if (pread(descriptor, text.data(), text.size() - 1, 0) <= 0)
      continue;
    char *afterRunTime = nullptr;
    std::strtod(text.data(), &afterRunTime);
    nanoseconds += std::strtod(afterRunTime, nullptr);
  }
  return nanoseconds / 1000 + getStolenUs();
}

} // namespace mlir::prof::worker
