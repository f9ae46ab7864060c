// MPI starts and coordinates the ranks, and moves host memory. Its default
// handler ends the job on an error.

#include "prof/Comm/Transport.h"
#include "prof/Support/Host.h"
#include "prof/Worker/Stopwatch.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <mpi.h>
#include <utility>

namespace mlir::prof::comm {

bool World::hasMpi() { return true; }

static bool isLaunched() { return getLaunchedRankCount() > 0; }

World::World() {
  if (!isLaunched())
    return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  requireAllRanksJoined(size);
}

void World::barrier() const {
  if (size > 1)
    MPI_Barrier(MPI_COMM_WORLD);
}

std::vector<double> World::gather(double value) const {
  std::vector<double> values(size, value);
  if (size > 1)
    MPI_Allgather(&value, 1, MPI_DOUBLE, values.data(), 1, MPI_DOUBLE,
                  MPI_COMM_WORLD);
  return values;
}

std::vector<std::string> World::gather(const std::string &text) const {
  std::vector<double> lengths = gather(static_cast<double>(text.size()));
  auto width = static_cast<int>(std::ranges::max(lengths));
  std::string own = text, all = text;
  own.resize(width);
  all.resize(own.size() * size);
  if (size > 1)
    MPI_Allgather(own.data(), width, MPI_CHAR, all.data(), width, MPI_CHAR,
                  MPI_COMM_WORLD);
  std::vector<std::string> texts(size);
  for (size_t other = 0; other < texts.size(); ++other)
    texts[other] =
        all.substr(other * width, static_cast<size_t>(lengths[other]));
  return texts;
}

void World::finish() const {
  if (isLaunched())
    MPI_Finalize();
}

namespace {

class MpiTransport : public Transport {
public:
  explicit MpiTransport(int ranksOnHost) : ranksOnHost(ranksOnHost) {}

  Description describe() override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    std::string version = text.data();
    return {"cpu", getHostCpuModel(),
            version.substr(0, version.find_first_of(",\n"))};
  }

  int64_t getAvailableBytes() override {
    // MPI counts in 32 bits.
    return std::min(getHostAvailableBytes() / ranksOnHost,
                    4 * int64_t{sizeof(float)} * INT_MAX);
  }

  void allocate(int64_t floats) override {
    // More than a rank's share of any cache; see `takeOffset`.
    constexpr int64_t kPoolBytes = 32 << 20;
    int64_t pool = std::min(kPoolBytes, getAvailableBytes() / 4);
    sent.resize(std::max(floats, pool / int64_t{sizeof(float)}));
    received.resize(sent.size());
  }

  void connect(const std::vector<int> &members) override {
    if (group != MPI_COMM_NULL)
      MPI_Comm_free(&group);
    MPI_Comm_split(MPI_COMM_WORLD, members.empty() ? MPI_UNDEFINED : members[0],
                   0, &group);
  }

  void write(int64_t offset, std::span<const float> values) override {
    std::ranges::copy(values, sent.begin() + offset);
    std::fill_n(received.begin() + offset, values.size(), NAN);
    nextOffset = 0;
  }

  void read(int64_t offset, std::span<float> values) override {
    std::copy_n(received.begin() + offset, values.size(), values.begin());
  }

  double run(Collective collective, int64_t floats) override;

private:
  /// Each call moves on to other data, as a step's collectives do. Calls on one
  /// buffer would time the traffic between the cores' caches.
  int64_t takeOffset(int64_t floats) {
    constexpr int64_t kPageFloats = 1024;
    if (nextOffset + floats > std::ssize(sent))
      nextOffset = 0;
    int64_t pages = (floats + kPageFloats - 1) / kPageFloats;
    return std::exchange(nextOffset, nextOffset + pages * kPageFloats);
  }

  int ranksOnHost;
  int64_t nextOffset = 0;
  MPI_Comm group = MPI_COMM_NULL;
  std::vector<float> sent, received;
};

} // namespace

double MpiTransport::run(Collective collective, int64_t floats) {
  int member = 0, members = 1;
  MPI_Comm_rank(group, &member);
  MPI_Comm_size(group, &members);
  int count = static_cast<int>(floats), block = count / members;
  int64_t offset = takeOffset(floats);
  float *from = sent.data() + offset, *to = received.data() + offset;
  worker::Stopwatch watch;
  if (collective == Collective::AllReduce)
    MPI_Allreduce(from, to, count, MPI_FLOAT, MPI_SUM, group);
  else if (collective == Collective::AllGather)
    MPI_Allgather(from, block, MPI_FLOAT, to, block, MPI_FLOAT, group);
  else if (collective == Collective::ReduceScatter)
    MPI_Reduce_scatter_block(from, to, block, MPI_FLOAT, MPI_SUM, group);
  else if (collective == Collective::AllToAll)
    MPI_Alltoall(from, block, MPI_FLOAT, to, block, MPI_FLOAT, group);
  else if (collective == Collective::Broadcast)
    MPI_Bcast(member == 0 ? from : to, count, MPI_FLOAT, 0, group);
  else
    MPI_Sendrecv(from, count, MPI_FLOAT, (member + 1) % members, 0, to, count,
                 MPI_FLOAT, (member + members - 1) % members, 0, group,
                 MPI_STATUS_IGNORE);
  return watch.getMicroseconds();
}

std::unique_ptr<Transport> createMpiTransport(int ranksOnHost) {
  return std::make_unique<MpiTransport>(ranksOnHost);
}

} // namespace mlir::prof::comm
