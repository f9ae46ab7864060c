// Counts can depend on a device's number. The step lasts as long as the busiest
// device's, so each device is tried.

#include "RunCounts.h"

#include "prof/Conversion/DeviceGroups.h"

namespace mlir::prof {

namespace {
/// The constants that stand for a device's number.
class DeviceNumbers {
public:
  explicit DeviceNumbers(LoweredProgram &program) {
    program.body->walk([&](ConstantOp op) {
      if (op->hasAttrOfType<StringAttr>(kDeviceNumberAttr))
        constants.push_back(op);
    });
    DeviceCounts counts =
        DeviceCounts::read(program.sites[0].op->getParentOfType<ModuleOp>());
    partitions = counts.partitions;
    constexpr int64_t kMaxTried = 1 << 14;
    if (!constants.empty() && counts.isStated && counts.getTotal() <= kMaxTried)
      devices = counts.getTotal();
  }

  /// With no device, the numbers are unknown.
  Assumptions assume(std::optional<int64_t> device) const {
    Assumptions assumptions;
    for (ConstantOp op : constants) {
      bool isPartition =
          op->getAttrOfType<StringAttr>(kDeviceNumberAttr) == "partition_id";
      assumptions.emplace_back(
          op, device ? IntegerAttr::get(getElementType(op),
                                        isPartition ? *device % partitions
                                                    : *device / partitions)
                     : Attribute());
    }
    return assumptions;
  }

  SmallVector<ConstantOp> constants;
  /// How many can be tried; 0 if the module does not say.
  int64_t devices = 0, partitions;
};
} // namespace

/// Gives the loops the trips of a device that makes the most in every one. If
/// there is none, the times would decide, so they stay unknown.
static void takeBusiestDevice(ArrayRef<WhileOp> loops,
                              const DeviceNumbers &numbers) {
  SmallVector<WhileOp> counted;
  SmallVector<SmallVector<int64_t, 0>> tripsByLoop;
  for (WhileOp loop : loops) {
    int64_t budget = 10 * kMaxSimulatedTrips;
    SmallVector<int64_t, 0> own;
    while (std::ssize(own) < numbers.devices) {
      std::optional<int64_t> trips =
          inferTripCount(loop, numbers.assume(own.size()), budget);
      if (!trips)
        break;
      own.push_back(*trips);
    }
    if (!own.empty() && std::ssize(own) == numbers.devices) {
      counted.push_back(loop);
      tripsByLoop.push_back(std::move(own));
    }
  }
  BitVector isBusiest(numbers.devices, true);
  for (ArrayRef<int64_t> trips : tripsByLoop) {
    int64_t most = *llvm::max_element(trips);
    for (auto [device, own] : llvm::enumerate(trips))
      if (own < most)
        isBusiest.reset(device);
  }
  if (isBusiest.any())
    for (auto [loop, trips] : llvm::zip(counted, tripsByLoop))
      loop.setTripCount(trips[isBusiest.find_first()]);
}

/// The further conditionals that the device's number decides, where every
/// device takes each branch as often as the others.
static BranchCounts findCommonCounts(Block &body, const DeviceNumbers &numbers,
                                     const BranchCounts &counts) {
  int64_t budget = 10 * kMaxSimulatedTrips;
  BranchCounts common = countBranches(body, numbers.assume(0), budget);
  for (const auto &[choice, own] : counts)
    common.erase(choice);
  for (int64_t device = 1; device < numbers.devices && !common.empty();
       ++device) {
    BranchCounts others = countBranches(body, numbers.assume(device), budget);
    for (auto &[choice, own] : llvm::make_early_inc_range(common))
      if (others.lookup(choice) != own)
        common.erase(choice);
  }
  return common;
}

bool countRuns(LoweredProgram &program, const LoweringOptions &options) {
  Block &body = *program.body;
  if (llvm::none_of(body, [](Operation &op) {
        return isa<WhileOp, CaseOp>(op) ||
               (isa<ConstantOp>(op) && op.hasAttr(kDeviceNumberAttr));
      }))
    return false;
  DeviceNumbers numbers(program);
  Assumptions anyDevice = numbers.assume(std::nullopt);
  SmallVector<WhileOp> loops, uncounted;
  body.walk([&](WhileOp loop) {
    if (int64_t budget = kMaxSimulatedTrips; !loop.getTripCount())
      loop.setTripCount(inferTripCount(loop, anyDevice, budget));
    loops.push_back(loop);
    if (!loop.getTripCount())
      uncounted.push_back(loop);
  });
  takeBusiestDevice(uncounted, numbers);
  for (WhileOp loop : loops) {
    CallSiteFacts &facts = program.facts[getOrigin(loop).value_or(0)];
    if (!loop.getTripCount() && options.tripCount >= 0)
      loop.setTripCount(static_cast<uint64_t>(options.tripCount) +
                        facts.isRotated);
    if (std::optional<uint64_t> trips = loop.getTripCount())
      facts.trips = *trips - facts.isRotated;
  }

  int64_t budget = 10 * kMaxSimulatedTrips;
  BranchCounts counts = countBranches(body, anyDevice, budget);
  if (numbers.devices > 0)
    for (auto &[choice, own] : findCommonCounts(body, numbers, counts)) {
      program.facts[getOrigin(choice).value_or(0)].branchesByDevice = true;
      counts[choice] = std::move(own);
    }
  for (auto &[choice, own] : counts)
    if (CallSiteId id = getOrigin(choice).value_or(0);
        program.sites[id].kind == CallSite::Kind::Conditional)
      program.facts[id].branchCounts = std::move(own);

  for (ConstantOp op : numbers.constants)
    op->removeAttr(kDeviceNumberAttr);
  return !numbers.constants.empty();
}

} // namespace mlir::prof
