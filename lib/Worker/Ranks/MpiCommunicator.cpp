#include "MpiCommunicator.h"

#include "prof/Support/Error.h"
#include "prof/Support/Host.h"
#include "prof/Worker/Sampler.h"
#include "prof/Worker/Stopwatch.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <cstring>

namespace mlir::prof::worker {
namespace {

/// MPI has no 16-bit floats, so these are widened one by one.
struct BFloat {
  explicit BFloat(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

  uint16_t bits;
};

template <typename Narrow, char Kind>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature.
void combine(void *from, void *into, int *count, MPI_Datatype *) {
  auto *others = static_cast<Narrow *>(from),
       *own = static_cast<Narrow *>(into);
  for (int i = 0; i < *count; ++i) {
    auto a = static_cast<float>(others[i]), b = static_cast<float>(own[i]);
    own[i] = static_cast<Narrow>(Kind == '+'   ? a + b
                                 : Kind == '*' ? a * b
                                 : Kind == '<' ? std::min(a, b)
                                               : std::max(a, b));
  }
}

template <typename Narrow>
MPI_User_function *getCombiner(const std::string &reduction) {
  return reduction == "sum"       ? combine<Narrow, '+'>
         : reduction == "product" ? combine<Narrow, '*'>
         : reduction == "min"     ? combine<Narrow, '<'>
                                  : combine<Narrow, '>'>;
}

} // namespace

MpiCommunicator::MpiCommunicator() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  requireAllRanksJoined(size);
}

MPI_Comm MpiCommunicator::getGroup(const std::vector<int> &members) {
  auto [entry, isNew] = groups.try_emplace(members);
  if (isNew) {
    MPI_Group world{}, group{};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, static_cast<int>(members.size()), members.data(),
                   &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &entry->second);
  }
  return entry->second;
}

static int toCount(int64_t count) {
  if (count > INT_MAX)
    throw Error("a collective of " + std::to_string(count) +
                " elements exceeds MPI's limit of 2^31");
  return static_cast<int>(count);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests outlive a call.
void MpiCommunicator::startSend(const ExchangeCall &call, const char *from) {
  auto done = std::ranges::find_if(outgoing, [](Outgoing &earlier) {
    int isDone = 0;
    MPI_Test(&earlier.request, &isDone, MPI_STATUS_IGNORE);
    return isDone != 0;
  });
  Outgoing &own = done != outgoing.end() ? *done : outgoing.emplace_back();
  own.data.assign(from, from + call.sentBytes);
  MPI_Isend(own.data.data(), toCount(call.sentBytes), MPI_BYTE,
            call.group.at(0), call.group.at(1), MPI_COMM_WORLD, &own.request);
}

void MpiCommunicator::finishSends() {
  for (Outgoing &own : outgoing)
    MPI_Wait(&own.request, MPI_STATUS_IGNORE);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

void MpiCommunicator::exchange(const ExchangeCall &call, const char *from,
                               char *to, void *) {
  if (call.kind == "send")
    return startSend(call, from);
  if (call.kind == "receive") {
    MPI_Recv(to, toCount(call.receivedBytes), MPI_BYTE, call.group.at(0),
             call.group.at(1), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return;
  }
  if (call.group.empty() || (call.kind == "send_recv" && call.group[0] < 0))
    std::memset(to, 0, call.receivedBytes);
  if (call.group.empty())
    return;
  if (call.kind == "send_recv") {
    auto peer = [](int other) { return other < 0 ? MPI_PROC_NULL : other; };
    MPI_Sendrecv(from, toCount(call.sentBytes), MPI_BYTE,
                 peer(call.group.back()), 0, to, toCount(call.sentBytes),
                 MPI_BYTE, peer(call.group[0]), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return;
  }
  MPI_Comm group = getGroup(call.group);
  if (call.kind == "broadcast") {
    if (rank == call.group[0])
      std::memcpy(to, from, call.sentBytes);
    MPI_Bcast(to, toCount(call.sentBytes), MPI_BYTE, 0, group);
    return;
  }
  if (call.reduction.empty()) {
    int block = toCount(call.receivedBytes / std::ssize(call.group));
    (call.kind == "all_gather" ? MPI_Allgather : MPI_Alltoall)(
        from, block, MPI_BYTE, to, block, MPI_BYTE, group);
    return;
  }
  static const std::map<std::string, MPI_Datatype> kTypes{
      {"f64", MPI_DOUBLE},    {"f32", MPI_FLOAT},     {"f16", MPI_UINT16_T},
      {"bf16", MPI_UINT16_T}, {"i64", MPI_INT64_T},   {"i32", MPI_INT32_T},
      {"i16", MPI_INT16_T},   {"i8", MPI_INT8_T},     {"ui64", MPI_UINT64_T},
      {"ui32", MPI_UINT32_T}, {"ui16", MPI_UINT16_T}, {"ui8", MPI_UINT8_T},
      {"ui1", MPI_UINT8_T}};
  static const std::map<std::string, MPI_Op> kOps{{"sum", MPI_SUM},
                                                  {"product", MPI_PROD},
                                                  {"min", MPI_MIN},
                                                  {"max", MPI_MAX}};
  MPI_Datatype type = kTypes.at(call.element);
  MPI_Op op = kOps.at(call.reduction);
  if (call.element.ends_with("f16")) {
    auto [entry, isNew] = narrowOps.try_emplace({call.element, call.reduction});
    if (isNew)
      MPI_Op_create(call.element == "f16"
                        ? getCombiner<_Float16>(call.reduction)
                        : getCombiner<BFloat>(call.reduction),
                    /*commute=*/1, &entry->second);
    op = entry->second;
  }
  int elementBytes = 1;
  MPI_Type_size(type, &elementBytes);
  (call.kind == "all_reduce" ? MPI_Allreduce : MPI_Reduce_scatter_block)(
      from, to, toCount(call.receivedBytes / elementBytes), type, op, group);
}

Timing MpiCommunicator::time(int samples, const std::function<void()> &run) {
  Sampler sampler(samples, 0);
  for (int sample = 0; sample < samples; ++sample) {
    MPI_Barrier(MPI_COMM_WORLD);
    Stopwatch watch;
    run();
    double elapsedUs = watch.getMicroseconds();
    MPI_Allreduce(MPI_IN_PLACE, &elapsedUs, 1, MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
    sampler.add(elapsedUs, /*disturbed=*/false);
  }
  return sampler.summarize();
}

bool MpiCommunicator::leave(const std::string &label) {
  finishSends();
  std::vector<uint64_t> labels(size, std::hash<std::string>()(label));
  MPI_Allgather(MPI_IN_PLACE, 1, MPI_UINT64_T, labels.data(), 1, MPI_UINT64_T,
                MPI_COMM_WORLD);
  MPI_Finalize();
  return std::ranges::find(labels, labels[rank]) == labels.begin() + rank;
}

std::unique_ptr<Communicator> createMpiCommunicator() {
  return std::make_unique<MpiCommunicator>();
}

} // namespace mlir::prof::worker
