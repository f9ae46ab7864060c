// NCCL over MPI, for a group of all the ranks. On rank r, a call takes 10 µs,
// r more, and a nanosecond per float. Above 4,096 floats, FAKE_CUDA_FAULT has
// rank 1 meet `wrong-data`, a `remote-error`, a `stall` or `death`. Above
// that size, calls take 100 µs more with `cliff`; with `slowdown`, all later
// calls do.

#include "FakeDevice.h"

#include <csignal>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>
#include <utility>
#include <vector>

static int ownRank = 0, rankCount = 1;
static ncclResult_t asyncError = ncclSuccess;
static std::vector<MPI_Request> requests;
static size_t groupFloats = 0;

static ncclResult_t finish(size_t floats, void *received) {
  static bool isSlow = false;
  isSlow = fake::hasFault("slowdown")
               ? isSlow || floats > 4096
               : fake::hasFault("cliff") && floats > 4096;
  fake::runKernel("nccl", 9000 + 1000 * static_cast<uint64_t>(ownRank) +
                              floats + (isSlow ? 100'000 : 0));
  if (ownRank != 1 || floats <= 4096)
    return ncclSuccess;
  if (fake::hasFault("wrong-data") && received)
    static_cast<float *>(received)[7] += 1;
  if (fake::hasFault("remote-error"))
    asyncError = ncclRemoteError;
  if (fake::hasFault("stall"))
    pause();
  if (fake::hasFault("death"))
    raise(SIGKILL);
  return ncclSuccess;
}

static int toInt(size_t count) { return static_cast<int>(count); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  id->internal[sizeof(id->internal) - 1] = 'x';
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *group, int count, ncclUniqueId id,
                              int rank) {
  *group = reinterpret_cast<ncclComm_t>(&ownRank);
  ownRank = rank;
  rankCount = count;
  return id.internal[sizeof(id.internal) - 1] == 'x' ? ncclSuccess
                                                     : ncclInvalidArgument;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *error) {
  *error = asyncError;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t) { return ncclSuccess; }
ncclResult_t ncclCommAbort(ncclComm_t) { return ncclSuccess; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count,
                           ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  MPI_Allreduce(from, to, toInt(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  return finish(count, to);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count,
                           ncclDataType_t, ncclComm_t, cudaStream_t) {
  MPI_Allgather(from, toInt(count), MPI_FLOAT, to, toInt(count), MPI_FLOAT,
                MPI_COMM_WORLD);
  return finish(count * rankCount, to);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count,
                               ncclDataType_t, ncclRedOp_t, ncclComm_t,
                               cudaStream_t) {
  MPI_Reduce_scatter_block(from, to, toInt(count), MPI_FLOAT, MPI_SUM,
                           MPI_COMM_WORLD);
  return finish(count * rankCount, to);
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count,
                           ncclDataType_t, int root, ncclComm_t, cudaStream_t) {
  MPI_Bcast(ownRank == root ? const_cast<void *>(from) : to, toInt(count),
            MPI_FLOAT, root, MPI_COMM_WORLD);
  return finish(count, to);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t, int peer,
                      ncclComm_t, cudaStream_t) {
  MPI_Isend(from, toInt(count), MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
            &requests.emplace_back());
  groupFloats += count;
  return ncclSuccess;
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t, int peer,
                      ncclComm_t, cudaStream_t) {
  MPI_Irecv(to, toInt(count), MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
            &requests.emplace_back());
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  MPI_Waitall(toInt(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  requests.clear();
  return finish(std::exchange(groupFloats, 0), nullptr);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
