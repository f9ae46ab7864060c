// Reductions. A team of threads shares each result: every member folds a part,
// then the team combines by warp shuffles and shared memory. If the results are
// too few to fill the GPU, several blocks share each, and a second launch folds
// their partial results.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof::codegen {
namespace {

using Carried = GpuStage::Carried;

/// How threads cover `results` folds of `length` elements.
struct Tiling {
  int64_t results, length;
  /// Whether adjacent elements belong to one result. A vector then runs along
  /// the fold, and otherwise across results.
  bool alongRows;
  int64_t lanes = 1;
  /// Threads per team, teams per block, and blocks per result.
  int64_t members = 1, teams = 1, parts = 1;
  /// Elements of each row that lie before or after its aligned vectors.
  int64_t peeled = 0;

  int64_t getTeamCount() const { return alongRows ? results : results / lanes; }
  int64_t getSteps() const {
    return alongRows ? (length - peeled) / lanes : length;
  }
};

class GpuReduceEmitter {
public:
  using Load =
      function_ref<Carried(const Index &result, const Index &position)>;
  using Finish = function_ref<void(const Index &result, const Index &part,
                                   const Carried &sums)>;

  GpuReduceEmitter(GpuStage &stage, ReduceOp op, ArrayRef<int> outputs);

  Tiling chooseTiling();
  void emit(const Tiling &tiling, Load load, Finish finish);

  Carried loadInputs(const Index &result, const Index &position);
  void storeResults(const Index &result, Carried sums);

private:
  Carried getAll(ValueRange tensors, const Indices &index) {
    return llvm::map_to_vector<6>(tensors, [&](Value tensor) {
      return stage.elements.get(tensor, index);
    });
  }
  Indices getResultIndex(const Indices &index) {
    Indices kept;
    for (int64_t dim : getOtherDims(op.getDimensions(), std::ssize(index)))
      kept.push_back(index[dim]);
    return kept;
  }
  Indices moveToResult(const Index &result) {
    stage.moveTo(kept, result);
    stage.moveTo(folded, 0);
    return getResultIndex(stage.getIndex());
  }
  Carried combine(ValueRange sums, ValueRange values) {
    Carried arguments(sums);
    llvm::append_range(arguments, values);
    return emitBody(b, op.getBody(), arguments);
  }
  Carried foldLanes(Carried sums);
  void combineTeam(const Tiling &tiling, const Index &team, const Index &member,
                   Carried sums, function_ref<void(const Carried &)> finish);

  GpuStage &stage;
  ImplicitLocOpBuilder &b;
  IndexContext &indices;
  ReduceOp op;
  ArrayRef<int> outputs;
  /// Null if the body has none; the initial values then start every part.
  TypedAttr identity;
  /// The loop along which most input is contiguous, which is last in its nest.
  Loop *contiguous = nullptr;
  SmallVector<Loop *> kept, folded;
};

} // namespace

GpuReduceEmitter::GpuReduceEmitter(GpuStage &stage, ReduceOp op,
                                   ArrayRef<int> outputs)
    : stage(stage), b(stage.b), indices(stage.elements.indices), op(op),
      outputs(outputs),
      identity(op.getOrdered() ? TypedAttr()
                               : getCombinerIdentity(op.getBody())) {
  stage.plan(getShape(op.getInputs().front()), op.getDimensions(),
             [&](const Indices &index) {
               getAll(op.getInputs(), index);
               Indices place = getResultIndex(index);
               for (auto [buffer, result, init] : llvm::zip(
                        outputs, op.getResults(), getAll(op.getInits(), place)))
                 stage.elements.store(buffer, result, place, init);
             });
  kept = stage.getLoops(/*sequential=*/false);
  folded = stage.getLoops(/*sequential=*/true);
  // A window is contiguous too, but the results beside it make better vectors.
  auto getMerit = [](const Loop &loop) {
    return std::pair(loop.contiguousBytes, loop.size);
  };
  for (Loop &loop : stage.loops)
    if (!(loop.sequential && op.getOrdered()) &&
        (!contiguous || getMerit(loop) >= getMerit(*contiguous)))
      contiguous = &loop;
  if (contiguous) {
    SmallVector<Loop *> &nest = contiguous->sequential ? folded : kept;
    llvm::erase(nest, contiguous);
    nest.push_back(contiguous);
  }
}

/// Where threads take turns, each is a team. Parts give every core work, and
/// across columns they keep the rows that are in use few enough to prefetch.
/// The launch that folds the parts is scalar, so they must not be too many.
static Tiling formTeamsOfOne(Tiling tiling, const GpuLimits &limits,
                             bool maySplit) {
  constexpr int64_t kMinStepsAlongRow = 1024, kRowsPerPart = 16,
                    kMostParts = 512;
  int64_t steps = tiling.getSteps(), count = tiling.getTeamCount();
  tiling.teams =
      std::min(floorToPowerOfTwo(tiling.alongRows ? count / limits.threadsToFill
                                                  : count),
               limits.blockThreads);
  if (!maySplit)
    return tiling;
  int64_t toFill =
      std::min(limits.threadsToFill / count, steps / kMinStepsAlongRow);
  bool hasWideRows = !tiling.alongRows && count >= kRowsPerPart;
  tiling.parts =
      std::max<int64_t>(hasWideRows && steps >= 4 * kRowsPerPart
                            ? std::min(steps / kRowsPerPart, kMostParts)
                            : toFill,
                        1);
  return tiling;
}

/// Sizes the teams and blocks, given the direction and the lanes.
static Tiling formTeams(Tiling tiling, const GpuLimits &limits, bool maySplit) {
  if (limits.runsThreadsInTurn)
    return formTeamsOfOne(tiling, limits, maySplit);
  constexpr int64_t kMinColumns = 8, kMinBlocks = 128;
  int64_t steps = tiling.getSteps(), count = tiling.getTeamCount();
  int64_t toFill =
      ceilToPowerOfTwo(llvm::divideCeilSigned(limits.threadsToFill, count));
  if (tiling.alongRows) {
    // A warp needs no barrier, so it takes all but long or scarce rows.
    int64_t usual =
        steps > 32 * limits.warpSize
            ? limits.blockThreads
            : std::min(limits.warpSize, floorToPowerOfTwo(steps / 2));
    tiling.members =
        std::max(usual, std::min({toFill, ceilToPowerOfTwo(steps / 2),
                                  limits.maxBlockThreads}));
    tiling.teams = std::max<int64_t>(limits.blockThreads / tiling.members, 1);
  } else {
    int64_t columns = std::min(ceilToPowerOfTwo(count),
                               std::clamp(floorToPowerOfTwo(count / kMinBlocks),
                                          kMinColumns, limits.warpSize));
    tiling.members = std::min({toFill, floorToPowerOfTwo(steps / 4),
                               limits.maxBlockThreads / columns});
    tiling.teams = std::max(columns, limits.blockThreads / 2 / tiling.members);
  }
  // A second launch costs about as much as this many loads in a row.
  constexpr int64_t kWorthSplitting = 32, kMinStepsPerPart = 8;
  int64_t trips = steps / tiling.members, threads = count * tiling.members;
  if (maySplit && trips > kWorthSplitting &&
      2 * threads <= limits.threadsToFill)
    tiling.parts =
        std::min(trips / kMinStepsPerPart, 2 * limits.threadsToFill / threads);
  return tiling;
}

Tiling GpuReduceEmitter::chooseTiling() {
  Tiling tiling{GpuStage::countIterations(kept),
                GpuStage::countIterations(folded),
                contiguous && contiguous->sequential};
  // Many accumulators per lane would not fit in registers or shared memory.
  // Along rows, lanes are folded before they reach the latter.
  int64_t accumulators = stage.limits.vectorBytes / (tiling.alongRows ? 1 : 2);
  int64_t widest = op.getNumResults() > 2
                       ? 1
                       : std::min<int64_t>({stage.getVectorWidth(),
                                            stage.limits.vectorBytes / 2,
                                            accumulators / op.getNumResults()});
  if (contiguous)
    tiling.lanes = Index(contiguous->size).getAlignment(widest);
  constexpr int64_t kWorthPeeling = 1024;
  if (tiling.alongRows && tiling.lanes < widest && folded.size() == 1 &&
      tiling.length >= kWorthPeeling) {
    tiling.lanes = widest;
    tiling.peeled = widest - 1 + (tiling.length - widest + 1) % widest;
  }
  if (!op.getOrdered())
    return formTeams(tiling, stage.limits, /*maySplit=*/true);
  tiling.teams = stage.limits.blockThreads / 2;
  return tiling;
}

Carried GpuReduceEmitter::loadInputs(const Index &result,
                                     const Index &position) {
  stage.moveTo(kept, result);
  stage.moveTo(folded, position);
  return getAll(op.getInputs(), stage.getIndex());
}

void GpuReduceEmitter::storeResults(const Index &result, Carried sums) {
  Indices index = moveToResult(result);
  if (identity)
    sums = combine(getAll(op.getInits(), index), sums);
  for (auto [buffer, tensor, sum] : llvm::zip(outputs, op.getResults(), sums))
    stage.elements.store(buffer, tensor, index, sum);
}

Carried GpuReduceEmitter::foldLanes(Carried sums) {
  for (int64_t half = getLaneCount(sums[0]) / 2; half > 0; half /= 2) {
    auto take = [&](int64_t first) {
      return llvm::map_to_vector<6>(
          sums, [&](Value sum) { return takeLanes(b, sum, first, half); });
    };
    sums = combine(take(0), take(half));
  }
  return sums;
}

/// Has each team's first member call `finish` with the team's sums.
void GpuReduceEmitter::combineTeam(const Tiling &tiling, const Index &team,
                                   const Index &member, Carried sums,
                                   function_ref<void(const Carried &)> finish) {
  int64_t spacing = tiling.alongRows ? 1 : tiling.teams;
  int64_t perWarp =
      std::clamp<int64_t>(stage.limits.warpSize / spacing, 1, tiling.members);
  for (int64_t distance = 1; distance < perWarp; distance *= 2)
    sums = combine(sums, llvm::map_to_vector(sums, [&](Value sum) {
                     return stage.shuffleXor(sum, distance * spacing);
                   }));

  int64_t warps = tiling.members / perWarp,
          lanes = tiling.alongRows ? 1 : tiling.lanes;
  auto getSlot = [&](const Index &warp) {
    return (warp * tiling.teams + team) * lanes + indices.getLane(lanes);
  };
  SmallVector<Array> shared;
  if (warps > 1) {
    for (Type element : getElementTypes(op.getResults()))
      shared.push_back(stage.allocateShared(getComputeType(element),
                                            warps * tiling.teams * lanes));
    auto [warp, position] = indices.divide(member, perWarp);
    stage.whenBelow(position, 1, [&](const Index &) {
      for (auto [array, sum] : llvm::zip(shared, sums))
        stage.write(array, getSlot(warp), sum);
    });
    stage.barrier();
  }
  stage.whenBelow(member, 1, [&](const Index &) {
    finish(stage.repeat(
        warps - 1, 4, sums, [&](const Index &other, const Carried &total) {
          return combine(total,
                         llvm::map_to_vector(shared, [&](const Array &array) {
                           return stage.read(array, getSlot(other + 1));
                         }));
        }));
  });
}

void GpuReduceEmitter::emit(const Tiling &tiling, Load load, Finish finish) {
  Index thread = stage.useThreads(tiling.members * tiling.teams), team, member;
  if (tiling.alongRows)
    std::tie(team, member) = indices.divide(thread, tiling.members);
  else
    std::tie(member, team) = indices.divide(thread, tiling.teams);
  int64_t count = tiling.getTeamCount(), steps = tiling.getSteps(),
          lanes = tiling.lanes;
  int64_t groups = llvm::divideCeilSigned(count, tiling.teams);
  auto widen = [&](const Index &index, bool isVector) {
    return isVector ? index * lanes + indices.getLane(lanes) : index;
  };

  stage.forBlocks(groups * tiling.parts, [&](const Index &block) {
    auto [part, group] = indices.divide(block, groups);
    // Spare teams redo the last result, so that all threads reach the barrier.
    Index wanted = group * tiling.teams + team;
    Index result = widen(stage.clampBelow(wanted, count), !tiling.alongRows);
    Carried sums = identity ? Carried{emitConstant(b, identity)}
                            : getAll(op.getInits(), moveToResult(result));
    auto spreadAll = [&](Carried values) {
      for (Value &value : values)
        value = spread(b, value, lanes);
      return values;
    };
    // In a dense input, this makes the row's first vector start on a boundary.
    Index head =
        tiling.peeled == 0
            ? 0
            : indices.divide(result * tiling.length + (lanes - 1), lanes)
                          .first *
                      lanes +
                  result * -tiling.length;
    auto accumulate = [&](const Index &step, const Carried &before) {
      return spreadAll(
          combine(before, load(result, head + widen(step, tiling.alongRows))));
    };

    int64_t stride = tiling.members * tiling.parts, trips = steps / stride;
    Index first = part * tiling.members + member;
    sums = stage.repeat(trips, std::clamp<int64_t>(16 / lanes, 4, 16),
                        spreadAll(sums),
                        [&](const Index &trip, const Carried &before) {
                          return accumulate(stage.limits.runsThreadsInTurn
                                                ? first * trips + trip
                                                : trip * stride + first,
                                            before);
                        });
    sums = stage.whenBelow(
        first + trips * stride, steps, sums,
        [&](const Index &step) { return accumulate(step, sums); });
    if (tiling.alongRows)
      sums = foldLanes(sums);
    auto addPeeled = [&](const Index &number, const Carried &before) {
      Value isHead =
          stage.compare(arith::CmpIPredicate::slt, number + head * -1, 0);
      Value position =
          arith::SelectOp::create(b, isHead, indices.emit(number),
                                  indices.emit(number + steps * lanes));
      return combine(
          before,
          load(result, indices.getVariable(position, {0, tiling.length - 1})));
    };
    // A small team has fewer members than there are peeled elements.
    int64_t rounds = tiling.peeled / stride;
    sums = stage.repeat(rounds, 1, sums,
                        [&](const Index &round, const Carried &before) {
                          return addPeeled(round * stride + first, before);
                        });
    sums = stage.whenBelow(
        first + rounds * stride, tiling.peeled, sums,
        [&](const Index &number) { return addPeeled(number, sums); });
    combineTeam(tiling, team, member, sums, [&](const Carried &total) {
      stage.whenBelow(wanted, count,
                      [&](const Index &) { finish(result, part, total); });
    });
  });
}

void emitGpuReduce(KernelDraft &draft, ReduceOp op, ArrayRef<int> outputs) {
  GpuStage stage(draft, "reduce");
  GpuReduceEmitter emitter(stage, op, outputs);
  Tiling tiling = emitter.chooseTiling();
  SmallVector<int> scratch;
  while (tiling.parts > 1 && scratch.size() < outputs.size())
    scratch.push_back(draft.buffers.add());
  auto getPartials = [&](GpuStage &user) {
    SmallVector<Array> arrays;
    for (auto [buffer, result] : llvm::zip(scratch, op.getResults()))
      arrays.push_back(user.getScratch(buffer,
                                       getComputeType(getElementType(result)),
                                       tiling.results * tiling.parts));
    return arrays;
  };
  auto getSlot = [&](const Index &result, const Index &part) {
    return tiling.alongRows ? result * tiling.parts + part
                            : part * tiling.results + result;
  };

  emitter.emit(
      tiling,
      [&](const Index &result, const Index &position) {
        return emitter.loadInputs(result, position);
      },
      [&](const Index &result, const Index &part, const Carried &sums) {
        if (tiling.parts == 1)
          emitter.storeResults(result, sums);
        for (auto [array, sum] : llvm::zip(getPartials(stage), sums))
          stage.write(array, getSlot(result, part), sum);
      });
  stage.addLaunch();
  if (tiling.parts == 1)
    return;

  GpuStage second(draft, "reduce_parts");
  GpuReduceEmitter finisher(second, op, outputs);
  finisher.emit(
      formTeams({tiling.results, tiling.parts, tiling.alongRows}, stage.limits,
                /*maySplit=*/false),
      [&](const Index &result, const Index &part) {
        return llvm::map_to_vector<6>(
            getPartials(second), [&](const Array &array) {
              return second.read(array, getSlot(result, part));
            });
      },
      [&](const Index &result, const Index &, const Carried &sums) {
        finisher.storeResults(result, sums);
      });
  // The parts are as many for a slice as for the whole.
  second.scale = 1;
  second.addLaunch();
}

} // namespace mlir::prof::codegen
