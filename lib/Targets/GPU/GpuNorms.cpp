// A team of threads takes a row. Each member keeps its part of the row in
// registers, so memory is read once, and after each sum every member gets the
// total. A row too long for that is read again for each sum, from the cache.

#include "GpuStage.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::prof::codegen {

namespace {

class NormEmitter {
public:
  NormEmitter(GpuStage &stage, const RowProgram &program);
  void emit();

private:
  /// Gets a position in the tensors, and whether it is the member's own; that
  /// is null if it always is.
  using Visit =
      function_ref<Value(const Index &position, Value isOwn, Value carried)>;

  Value sweep(Value carried, Visit visit);
  Value sumRow(ReduceOp sum);
  Value get(Value tensor, const Index &position) {
    return stage.elements.get(tensor, stage.elements.locate(tensor, position));
  }
  /// Values are computed by all, so that no load waits behind a branch.
  void storeAll(ArrayRef<StoredTensor> outputs, const Index &position,
                Value condition);

  GpuStage &stage;
  ImplicitLocOpBuilder &b;
  const RowProgram &program;
  /// A row has `steps` vectors of `lanes` elements, of which a member has
  /// registers for `held`.
  int64_t rows, lanes, steps, held, members, teams;
  Index row, team, member;
  /// The vector that a member takes of what whole trips leave over, and whether
  /// there is one for it.
  Index lastStep;
  Value isInRow;
};

} // namespace

NormEmitter::NormEmitter(GpuStage &stage, const RowProgram &program)
    : stage(stage), b(stage.b), program(program) {
  constexpr int64_t kHeldElements = 32;
  const GpuLimits &limits = stage.limits;
  stage.plan(program.rows, {});
  rows = stage.iterations;
  lanes =
      Index(program.length)
          .getAlignment(std::min(limits.vectorBytes / program.elementBytes,
                                 std::min(limits.vectorBytes / 2, kMaxLanes)));
  steps = program.length / lanes;
  held = std::clamp<int64_t>(
      kHeldElements / lanes / std::max<int64_t>(program.wideInputs, 1), 1, 8);
  // Few rows get more threads each.
  int64_t wanted =
      std::max(llvm::divideCeilSigned(steps, std::min<int64_t>(held, 4)),
               std::min(steps, limits.threadsToFill / rows));
  members = limits.runsThreadsInTurn
                ? 1
                : std::min(ceilToPowerOfTwo(wanted), limits.maxBlockThreads);
  teams = limits.runsThreadsInTurn
              ? 1
              : std::max<int64_t>(limits.blockThreads / members, 1);
}

Value NormEmitter::sweep(Value carried, Visit visit) {
  auto locate = [&](const Index &step) {
    return row * program.length + step * lanes +
           stage.elements.indices.getLane(lanes);
  };
  int64_t whole = steps / members;
  if (whole <= held) {
    for (int64_t trip = 0; trip < whole; ++trip)
      carried = visit(locate(member + trip * members), {}, carried);
  } else {
    carried =
        stage.repeat(whole, std::min<int64_t>(held, 4), {carried},
                     [&](const Index &trip, const GpuStage::Carried &before) {
                       return GpuStage::Carried{visit(
                           locate(trip * members + member), {}, before[0])};
                     })[0];
  }
  if (steps % members == 0)
    return carried;
  // Its index is made once, so that each sweep finds what the first one loaded.
  if (!isInRow) {
    Index step = member + whole * members;
    isInRow = stage.compare(arith::CmpIPredicate::slt, step, steps);
    lastStep = stage.clampBelow(step, steps);
  }
  return visit(locate(lastStep), isInRow, carried);
}

Value NormEmitter::sumRow(ReduceOp sum) {
  auto combine = [&](Value lhs, Value rhs) {
    return emitBody(b, sum.getBody(), {lhs, rhs})[0];
  };
  Value identity =
      spread(b, emitConstant(b, getCombinerIdentity(sum.getBody())), lanes);
  Value total = sweep(
      identity, [&](const Index &position, Value isOwn, Value before) -> Value {
        Value after = combine(before, get(sum.getInputs().front(), position));
        return isOwn ? arith::SelectOp::create(b, isOwn, after, before) : after;
      });
  total = foldLanes(b, sum.getBody(), total);
  auto shuffle = [&](int64_t count) {
    for (int64_t distance = 1; distance < count; distance *= 2)
      total = combine(total, stage.shuffleXor(total, distance));
  };
  shuffle(std::min(members, stage.limits.warpSize));
  if (int64_t warps = members / stage.limits.warpSize; warps > 1) {
    Array shared = stage.allocateShared(total.getType(), teams * warps);
    auto [warp, position] =
        stage.elements.indices.divide(member, stage.limits.warpSize);
    stage.whenBelow(position, 1, [&](const Index &) {
      stage.write(shared, team * warps + warp, total);
    });
    stage.barrier();
    total = stage.read(shared,
                       team * warps +
                           stage.elements.indices.divide(member, warps).second);
    shuffle(warps);
  }
  return combine(get(sum.getInits().front(), row), total);
}

void NormEmitter::storeAll(ArrayRef<StoredTensor> outputs,
                           const Index &position, Value condition) {
  for (auto [tensor, buffer] : outputs)
    stage.elements.store(buffer, tensor,
                         stage.elements.locate(tensor, position),
                         get(tensor, position), condition);
}

void NormEmitter::emit() {
  std::tie(team, member) =
      stage.elements.indices.divide(stage.useThreads(members * teams), members);
  stage.forBlocks(llvm::divideCeilSigned(rows, teams), [&](const Index &block) {
    // Spare teams redo the last row, so that all threads reach the barriers.
    Index wanted = block * teams + team;
    row = stage.clampBelow(wanted, rows);
    for (ReduceOp sum : program.sums) {
      Value total = sumRow(sum);
      stage.elements.pinned[sum.getResult(0)] = total;
    }
    stage.whenBelow(wanted, rows, [&](const Index &) {
      storeAll(program.narrowOutputs, row,
               stage.compare(arith::CmpIPredicate::eq, member, 0));
      sweep(stage.emit(0),
            [&](const Index &position, Value isOwn, Value unused) {
              storeAll(program.wideOutputs, position, isOwn);
              return unused;
            });
    });
  });
}

void emitGpuNorm(KernelDraft &draft, const RowProgram &program) {
  GpuStage stage(draft, "norm");
  NormEmitter(stage, program).emit();
  stage.addLaunch();
}

} // namespace mlir::prof::codegen
