#include "CeilingJobs.h"

#include "prof/Cost/DeviceModel.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using worker::CacheState;
using worker::CopyCall;
using worker::Fill;

static constexpr StringRef kPrefix = kCeilingPrefix;

static CeilingJob makeJob(const std::string &name, worker::Kernel kernel,
                          std::vector<worker::Buffer> buffers) {
  CeilingJob ceiling{{(kPrefix + name).str(), "ceiling", name},
                     {worker::Job::Timing::Isolated}};
  worker::Step &launch = ceiling.job.steps.emplace_back();
  for (const worker::Buffer &buffer : buffers) {
    launch.buffers.push_back(static_cast<int>(launch.buffers.size()));
    ceiling.record.bytes += buffer.bytes;
  }
  kernel.stages[0].buffers = launch.buffers;
  ceiling.job.kernels.push_back(std::move(kernel));
  ceiling.job.buffers = std::move(buffers);
  ceiling.job.samples = 5;
  ceiling.job.budgetSeconds = 0.2;
  return ceiling;
}

static CeilingJob makeCopy(const std::string &name,
                           CopyCall::Direction direction, int64_t bytes) {
  Fill gaussian{Fill::Kind::Gaussian, 4, 23, 127};
  CeilingJob ceiling = makeJob(
      name, {.stages = {{CopyCall{direction, bytes}}}},
      {{bytes, gaussian, CacheState::Cold}, {bytes, {}, CacheState::Cold}});
  if (direction != CopyCall::Direction::OnDevice)
    ceiling.record.bytes = bytes;
  return ceiling;
}

static CeilingJob makeLaunch(const Target &target) {
  if (target.isGpu())
    return makeJob("launch",
                   {".version 8.0\n.target sm_75\n.address_size 64\n.visible "
                    ".entry prof_empty() { ret; }\n",
                    false,
                    {},
                    {{worker::PtxCall{"prof_empty"}}}},
                   {});
  constexpr int64_t kItemsForAllThreads = 1024;
  return makeJob(
      "launch",
      {"define void @empty(ptr %table, i64 %begin, i64 %end) { ret void }",
       false,
       {},
       {{worker::GeneratedCall{"empty", kItemsForAllThreads, true}}}},
      {});
}

static void addMatmuls(const Target &target, int threads,
                       std::vector<CeilingJob> &jobs) {
  struct Kind {
    const char *type, *result;
    Fill fill;
    int64_t resultBytes;
    /// The least compute capability that has it, and whether a CPU does.
    int capability;
    bool onCpu;
  };
  constexpr auto kGaussian = Fill::Kind::Gaussian;
  const std::array<Kind, 7> kinds{
      {{"f64", "f64", {kGaussian, 8, 52, 1023}, 8, 0, true},
       {"f32", "f32", {kGaussian, 4, 23, 127}, 4, 0, true},
       {"tf32", "f32", {kGaussian, 4, 23, 127}, 4, 80, false},
       {"f16", "f16", {kGaussian, 2, 10, 15}, 2, 0, false},
       {"bf16",
        target.isGpu() ? "bf16" : "f32",
        {kGaussian, 2, 7, 127},
        target.isGpu() ? 2 : 4,
        80,
        target.nativeBf16},
       {"f8E4M3FN", "bf16", {kGaussian, 1, 3, 7}, 2, 89, false},
       // Random bytes, since constant ones would draw less power.
       {"i8", "i32", {kGaussian, 1, 3, 7}, 4, 0, false}}};
  for (const Kind &kind : kinds) {
    if (target.isGpu() ? target.computeCapability < kind.capability
                       : !kind.onCpu)
      continue;
    int64_t side = target.isGpu() ? (kind.fill.elementBytes > 2 ? 4096 : 8192)
                   : threads > 0 && threads <= 4 ? 1024
                                                 : 3072;
    worker::Buffer operand{side * side * kind.fill.elementBytes, kind.fill};
    worker::GemmCall call{kind.type, kind.type, kind.result, side, side, side,
                          false,     true,      side,        side, side};
    jobs.push_back(
        makeJob(std::string("gemm:") + kind.type, {.stages = {{call}}},
                {operand, operand, {side * side * kind.resultBytes}}));
    jobs.back().record.flops = 2 * side * side * side;
  }
}

std::vector<CeilingJob> getMissingCeilings(CostDB &database,
                                           const Environment &environment,
                                           const Target &target, bool refresh) {
  constexpr int64_t kMiB = 1 << 20;
  std::vector<CeilingJob> jobs{makeCopy("copy", CopyCall::Direction::OnDevice,
                                        (target.isGpu() ? 1024 : 64) * kMiB),
                               makeLaunch(target)};
  addMatmuls(target, environment.threads, jobs);
  for (int64_t bytes = 256; bytes <= (target.isGpu() ? 256 : 16) * kMiB;
       bytes *= 16) {
    jobs.push_back(makeCopy("to-device:" + std::to_string(bytes),
                            CopyCall::Direction::ToDevice, bytes));
    jobs.push_back(makeCopy("to-host:" + std::to_string(bytes),
                            CopyCall::Direction::ToHost, bytes));
  }
  std::erase_if(jobs, [&](const CeilingJob &ceiling) {
    return !refresh &&
           llvm::any_of(database.getRecords(environment, ceiling.record.kernel),
                        [&](const CostRecord &stored) {
                          return !stored.noisy ||
                                 database.isResting(environment, stored);
                        });
  });
  for (CeilingJob &ceiling : jobs)
    ceiling.record.replacesStored = refresh;
  return jobs;
}

Ceilings::Ceilings(CostDB &database, const Environment &environment) {
  std::vector<CostRecord> all =
      database.getRecordsWithPrefix(environment, kPrefix.str());
  if (auto sheet = Datasheet::find(environment.device, /*orAlike=*/true);
      sheet && all.empty() && environment.isImported())
    all = sheet->ceilings;
  for (const CostRecord &record : all)
    if (record.timeUs > 0)
      records[record.kernel.substr(kPrefix.size())] = record;
}

double Ceilings::getRooflineUs(Operation *kernel,
                               const CostRecord &record) const {
  auto getLeastUs = [&](const std::string &name,
                        int64_t CostRecord::*work) -> double {
    auto found = records.find(name);
    if (found == records.end() || found->second.*work <= 0)
      return 0;
    return found->second.timeUs * static_cast<double>(record.*work) /
           static_cast<double>(found->second.*work);
  };
  double memoryUs = getLeastUs("copy", &CostRecord::bytes);
  if (!isa<ContractOp, ConvOp, AttentionOp>(kernel) || memoryUs == 0)
    return memoryUs;
  std::string type =
      record.computeType.empty()
          ? llvm::formatv("{0}", getElementType(kernel->getOperand(0))).str()
          : record.computeType;
  double arithmeticUs = getLeastUs(
      "gemm:" + (type == "f8E5M2" ? "f8E4M3FN" : type), &CostRecord::flops);
  return arithmeticUs == 0 ? 0 : std::max(memoryUs, arithmeticUs);
}

DictionaryAttr Ceilings::getAttr(MLIRContext *context) const {
  if (records.empty())
    return {};
  Builder b(context);
  auto getRate = [&](int64_t amount, double timeUs) {
    return b.getF64FloatAttr(
        roundToDigits(static_cast<double>(amount) / timeUs * 1e6, 4));
  };
  NamedAttrList fields, matmuls;
  std::map<std::string, std::map<int64_t, double>> curves;
  for (const auto &[name, record] : records) {
    auto [kind, detail] = StringRef(name).split(':');
    if (kind == "copy")
      fields.set("copy_bytes_per_s", getRate(record.bytes, record.timeUs));
    else if (kind == "memory")
      fields.set("memory_bytes", b.getI64IntegerAttr(record.bytes));
    else if (kind == "launch")
      fields.set("launch_latency_us", b.getF64FloatAttr(record.timeUs));
    else if (kind == "gemm" && !detail.empty())
      matmuls.set(detail, getRate(record.flops, record.timeUs));
    else if (kind == "to-device" || kind == "to-host")
      curves[kind == "to-host" ? "to_host_us" : "to_device_us"][record.bytes] =
          record.timeUs;
  }
  fields.set("gemm_flops_per_s", matmuls.getDictionary(context));
  for (const auto &[name, curve] : curves)
    fields.set(
        name,
        b.getArrayAttr(llvm::map_to_vector(curve, [&](auto point) -> Attribute {
          return b.getArrayAttr({b.getI64IntegerAttr(point.first),
                                 b.getF64FloatAttr(point.second)});
        })));
  return fields.getDictionary(context);
}

} // namespace mlir::prof
