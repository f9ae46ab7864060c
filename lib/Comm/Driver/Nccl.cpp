// Calls block, and the sweep's deadline ends a process that is stuck in one.

#include "prof/Comm/Transport.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <cstring>
#include <nccl.h>
#include <utility>

namespace mlir::prof::comm {

static void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw Error(std::string("CUDA failed: ") + cudaGetErrorString(status));
}

static void check(ncclResult_t status) {
  if (status != ncclSuccess)
    throw Error(std::string("NCCL failed: ") + ncclGetErrorString(status) +
                (status == ncclUnhandledCudaError && countGpus() == 1
                     ? ". This rank sees only one GPU, and NCCL may need its "
                       "peers' too: under srun, add --tres-bind=gres/gpu:none"
                     : ""));
}

int countGpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

namespace {

class NcclTransport : public Transport {
public:
  NcclTransport(const World &world, int device) : world(world), device(device) {
    check(cudaSetDevice(device));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
  }

  ~NcclTransport() override {
    cudaFree(sent);
    cudaFree(received);
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    cudaStreamDestroy(stream);
  }

  Description describe() override {
    cudaDeviceProp properties{};
    int version = 0;
    check(cudaGetDeviceProperties(&properties, device));
    check(ncclGetVersion(&version));
    return {"gpu", properties.name, "NCCL " + std::to_string(version)};
  }

  int64_t getAvailableBytes() override {
    size_t available = 0, total = 0;
    check(cudaMemGetInfo(&available, &total));
    return static_cast<int64_t>(available);
  }

  void allocate(int64_t floats) override {
    check(cudaMalloc(reinterpret_cast<void **>(&sent), floats * sizeof(float)));
    check(cudaMalloc(reinterpret_cast<void **>(&received),
                     floats * sizeof(float)));
  }

  void write(int64_t offset, std::span<const float> values) override {
    check(cudaMemcpyAsync(sent + offset, values.data(), values.size_bytes(),
                          cudaMemcpyHostToDevice, stream));
    check(
        cudaMemsetAsync(received + offset, 0xff, values.size_bytes(), stream));
    check(cudaStreamSynchronize(stream));
  }

  void read(int64_t offset, std::span<float> values) override {
    check(cudaMemcpyAsync(values.data(), received + offset, values.size_bytes(),
                          cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
  }

  void connect(const std::vector<int> &ranks) override;
  double run(Collective collective, int64_t floats) override;

private:
  void enqueue(Collective collective, size_t count);

  const World &world;
  int device, member = 0, members = 1;
  cudaStream_t stream = nullptr;
  cudaEvent_t start = nullptr, stop = nullptr;
  ncclComm_t group = nullptr;
  float *sent = nullptr, *received = nullptr;
};

} // namespace

void NcclTransport::connect(const std::vector<int> &ranks) {
  if (group)
    check(ncclCommDestroy(std::exchange(group, nullptr)));
  ncclUniqueId id{};
  if (!ranks.empty() && ranks[0] == world.rank)
    check(ncclGetUniqueId(&id));
  std::vector<std::string> ids =
      world.gather(std::string(id.internal, sizeof(id.internal)));
  if (ranks.empty())
    return;
  std::memcpy(id.internal, ids[ranks[0]].data(), sizeof(id.internal));
  members = static_cast<int>(ranks.size());
  member =
      static_cast<int>(std::ranges::find(ranks, world.rank) - ranks.begin());
  check(ncclCommInitRank(&group, members, id, member));
}

void NcclTransport::enqueue(Collective collective, size_t count) {
  size_t block = count / members;
  if (collective == Collective::AllReduce)
    return check(ncclAllReduce(sent, received, count, ncclFloat, ncclSum, group,
                               stream));
  if (collective == Collective::AllGather)
    return check(
        ncclAllGather(sent, received, block, ncclFloat, group, stream));
  if (collective == Collective::ReduceScatter)
    return check(ncclReduceScatter(sent, received, block, ncclFloat, ncclSum,
                                   group, stream));
  if (collective == Collective::Broadcast)
    return check(
        ncclBroadcast(sent, received, count, ncclFloat, 0, group, stream));
  // Releases before 2.28 have no all-to-all of their own.
  check(ncclGroupStart());
  if (collective == Collective::AllToAll) {
    for (int peer = 0; peer < members; ++peer) {
      check(
          ncclSend(sent + peer * block, block, ncclFloat, peer, group, stream));
      check(ncclRecv(received + peer * block, block, ncclFloat, peer, group,
                     stream));
    }
  } else {
    check(ncclSend(sent, count, ncclFloat, (member + 1) % members, group,
                   stream));
    check(ncclRecv(received, count, ncclFloat, (member + members - 1) % members,
                   group, stream));
  }
  check(ncclGroupEnd());
}

double NcclTransport::run(Collective collective, int64_t floats) {
  check(cudaEventRecord(start, stream));
  enqueue(collective, floats);
  check(cudaEventRecord(stop, stream));
  // A plain wait would never learn that a peer has gone.
  for (cudaError_t state = cudaErrorNotReady; state == cudaErrorNotReady;) {
    state = cudaStreamQuery(stream);
    ncclResult_t remote = ncclSuccess;
    check(ncclCommGetAsyncError(group, &remote));
    if (remote != ncclSuccess)
      ncclCommAbort(std::exchange(group, nullptr));
    check(remote);
    check(state == cudaErrorNotReady ? cudaSuccess : state);
  }
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, stop));
  return milliseconds * 1e3;
}

std::unique_ptr<Transport> createNcclTransport(const World &world,
                                               int rankOnHost) {
  // A scheduler may show each rank only its own GPU.
  int count = countGpus();
  if (count == 0)
    throw Error("NCCL needs a GPU, and there is no NVIDIA driver or it finds "
                "none; use --backend mpi");
  if (count > 1 && rankOnHost >= count)
    throw Error("a host has more ranks than its " + std::to_string(count) +
                " GPUs");
  return std::make_unique<NcclTransport>(world, count == 1 ? 0 : rankOnHost);
}

} // namespace mlir::prof::comm
