#include "MpiCommunicator.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <nccl.h>
#include <numeric>

namespace mlir::prof::worker {
namespace {

class NcclCommunicator : public MpiCommunicator {
public:
  void exchange(const ExchangeCall &call, const char *from, char *to,
                void *stream) override;

private:
  /// Made in a program's first run, which is neither timed nor captured.
  ncclComm_t connect(const std::vector<int> &members);

  std::map<std::vector<int>, ncclComm_t> connections;
};

} // namespace

static void check(ncclResult_t status) {
  if (status != ncclSuccess)
    throw Error(std::string("NCCL failed: ") + ncclGetErrorString(status));
}

ncclComm_t NcclCommunicator::connect(const std::vector<int> &members) {
  auto [entry, isNew] = connections.try_emplace(members);
  if (isNew) {
    ncclUniqueId id{};
    if (members[0] == rank)
      check(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, getGroup(members));
    check(ncclCommInitRank(
        &entry->second, static_cast<int>(members.size()), id,
        static_cast<int>(std::ranges::find(members, rank) - members.begin())));
  }
  return entry->second;
}

static void reduce(const ExchangeCall &call, const char *from, char *to,
                   ncclComm_t group, cudaStream_t stream) {
  static const std::map<std::string, std::pair<ncclDataType_t, int>> kTypes{
      {"f64", {ncclFloat64, 8}}, {"f32", {ncclFloat32, 4}},
      {"f16", {ncclFloat16, 2}}, {"bf16", {ncclBfloat16, 2}},
      {"i64", {ncclInt64, 8}},   {"i32", {ncclInt32, 4}},
      {"i8", {ncclInt8, 1}},     {"ui64", {ncclUint64, 8}},
      {"ui32", {ncclUint32, 4}}, {"ui8", {ncclUint8, 1}},
      {"ui1", {ncclUint8, 1}}};
  static const std::map<std::string, ncclRedOp_t> kOps{{"sum", ncclSum},
                                                       {"product", ncclProd},
                                                       {"min", ncclMin},
                                                       {"max", ncclMax}};
  if (!kTypes.contains(call.element))
    throw Error("NCCL cannot reduce " + call.element);
  auto [type, bytes] = kTypes.at(call.element);
  check((call.kind == "all_reduce" ? ncclAllReduce : ncclReduceScatter)(
      from, to, call.receivedBytes / bytes, type, kOps.at(call.reduction),
      group, stream));
}

void NcclCommunicator::exchange(const ExchangeCall &call, const char *from,
                                char *to, void *queue) {
  // On the one stream that a rank has, sends would wait for each other.
  if (call.kind == "send" || call.kind == "receive")
    throw Error("pipelines run only on CPUs; give --device cpu");
  auto *stream = static_cast<cudaStream_t>(queue);
  bool isPair = call.kind == "send_recv";
  if ((call.group.empty() || (isPair && call.group[0] < 0)) &&
      cudaMemsetAsync(to, 0, call.receivedBytes, stream) != cudaSuccess)
    throw Error("CUDA failed to clear a collective's result");
  if (call.group.empty())
    return;
  std::vector<int> world(isPair ? size : 0);
  std::iota(world.begin(), world.end(), 0);
  ncclComm_t group = connect(isPair ? world : call.group);
  if (!call.reduction.empty())
    return reduce(call, from, to, group, stream);
  if (call.kind == "all_gather")
    return check(
        ncclAllGather(from, to, call.sentBytes, ncclInt8, group, stream));
  if (call.kind == "broadcast")
    return check(
        ncclBroadcast(from, to, call.sentBytes, ncclInt8, 0, group, stream));
  check(ncclGroupStart());
  int blocks = isPair ? 1 : static_cast<int>(call.group.size());
  int64_t bytes = call.sentBytes / blocks;
  for (int block = 0; block < blocks; ++block) {
    if (int target = isPair ? call.group.back() : block; target >= 0)
      check(ncclSend(from + block * bytes, bytes, ncclInt8, target, group,
                     stream));
    if (int source = isPair ? call.group[0] : block; source >= 0)
      check(
          ncclRecv(to + block * bytes, bytes, ncclInt8, source, group, stream));
  }
  check(ncclGroupEnd());
}

std::unique_ptr<Communicator> createNcclCommunicator() {
  return std::make_unique<NcclCommunicator>();
}

} // namespace mlir::prof::worker
