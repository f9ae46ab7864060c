#include "prof/Analysis/CostModel.h"

#include "prof/Dialect/CostOpInterface.h"
#include "prof/Frontend/Dialects.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/AnalysisManager.h"
#include "prof/Sharding/ShardingRule.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <fstream>
#include <gmock/gmock.h>
#include <random>
#include <thread>

using namespace mlir;
using namespace mlir::prof;
using comm::Collective;
using testing::HasSubstr;

// An all-reduce takes 10 us and 1 us a KiB on one host, and ten times that on
// two.
static constexpr StringLiteral kModule = R"mlir(
!a = tensor<256x512xf32>
!b = tensor<512x128xf32>
!c = tensor<256x128xf32>
module attributes {prof.cluster = {kind = "gpu", device = "", ranks_per_host = 4, curves = [
    {collective = "all_reduce", hosts = 1, ranks_per_host = 4, concurrent = true,
     bytes = array<i64: 1024, 1048576>, times_us = array<f64: 11., 1034.>},
    {collective = "all_reduce", hosts = 2, ranks_per_host = 1, concurrent = true,
     bytes = array<i64: 1024, 1048576>, times_us = array<f64: 110., 10340.>}]}} {
  sdy.mesh @mesh = <["x"=2, "y"=4]>
  shard.grid @grid(shape = 2x4)
  func.func @main(%a: !a {sdy.sharding = #sdy.sharding<@mesh, [{"y", ?}p1, {}], unreduced={"x"}>}, %b: !b,
                  %small: tensor<128x512xf32>) -> (!c, tensor<128x128xf32>, !c) {
    %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (!a, !b) -> !c
    %1 = stablehlo.tanh %0 : !c
    %2 = stablehlo.add %1, %0 : !c
    %3 = stablehlo.dot_general %small, %b, contracting_dims = [1] x [0] : (tensor<128x512xf32>, !b) -> tensor<128x128xf32>
    %4 = builtin.unrealized_conversion_cast %2 : !c to !c
    %5 = shard.sharding @grid split_axes = [[], [1, 0]] : !shard.sharding
    return %2, %3, %4 : !c, tensor<128x128xf32>, !c
  }
})mlir";

namespace {

/// Stands for a host's own op: a microsecond for each row.
struct PerRow
    : CostOpInterface::ExternalModel<PerRow, UnrealizedConversionCastOp> {
  static OpEstimate estimateCost(Operation *, StringRef, TypeRange operands,
                                 TypeRange) {
    return {static_cast<double>(cast<ShapedType>(operands[0]).getDimSize(0))};
  }
};

/// It splits only by rows.
struct ByRows
    : ShardingRuleOpInterface::ExternalModel<ByRows,
                                             UnrealizedConversionCastOp> {
  void addShardingFactors(Operation *, ShardingRuleBuilder &b) const {
    b.add(FactorKind::Parallel, {{0, 0}, {b.getResult(), 0}});
  }
};

class CostModelTest : public testing::Test {
protected:
  CostModelTest() {
    DialectRegistry registry;
    registerAllDialects(registry);
    registerFrontendDialects(registry);
    context.appendDialectRegistry(registry);
    UnrealizedConversionCastOp::attachInterface<PerRow, ByRows>(context);
    module = parseSourceString<ModuleOp>(kModule, &context);
    function = *module->getOps<FunctionOpInterface>().begin();
    ops = llvm::to_vector(llvm::make_pointer_range(function.front()));
    EXPECT_FALSE(llvm::sys::fs::createTemporaryFile("prof", "db", database));
  }
  ~CostModelTest() override { std::remove(database.c_str()); }

  CostModel create(const std::string &device = "h100", int hosts = 0) {
    return llvm::cantFail(CostModel::create(
        *module,
        {.device = device, .database = database.c_str(), .hosts = hosts}));
  }
  std::string print() const {
    return llvm::formatv("{0}", *module.get().getOperation());
  }
  std::string plan(const Sharding &from, const Sharding &to) {
    std::string text;
    for (const ReshardStep &step : llvm::cantFail(planResharding(
             cast<ShapedType>(ops[0]->getResult(0).getType()), from, to)))
      text +=
          llvm::formatv("{0}({1:$[,]}) {2};", getName(step.collective),
                        llvm::make_range(step.axes.begin(), step.axes.end()),
                        step.bytes >> 10);
    return text;
  }

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  FunctionOpInterface function;
  SmallVector<Operation *> ops;
  SmallString<64> database;
  Mesh mesh{{{"x", 2}, {"y", 4}}};
  Sharding whole{mesh}, rows{mesh, {{0}}}, columns{mesh, {{}, {0}}},
      partial{mesh, {}, {0}};
};

} // namespace

TEST_F(CostModelTest, TakesABuiltInCluster) {
  CostModel model = llvm::cantFail(
      CostModel::create(*module, {.device = "h100", .cluster = "dgx-h100"}));
  Cost cost = model.getCollectiveCost(Collective::AllReduce, 1 << 30, mesh, 1);
  EXPECT_EQ(cost.source, CostSource::Modelled);
  EXPECT_TRUE(StringRef(cost.basis).contains("estimated for a dgx-h100"));
  // No faster than NVLink's 450 GB/s, and not a quarter of that.
  EXPECT_NEAR(std::log2(cost.timeUs.value_or(0) / ((1 << 30) / 450e3)), 1, 1);
}

TEST_F(CostModelTest, CostsOpsWithinTheProgramAndChangesNothing) {
  std::string before = print();
  CostModel model = create();
  EXPECT_EQ(model.getOpCost(ops[0]).source, CostSource::Modelled);
  EXPECT_EQ(model.getOpCost(ops[1]).source, CostSource::Fused);
  EXPECT_GT(model.getOpCost(Candidate{ops[1]}).timeUs, 0);
  Cost sum = Cost::zero();
  for (Operation *op : ArrayRef(ops).drop_back())
    sum += model.getOpCost(op);
  EXPECT_DOUBLE_EQ(model.getOpCost(function).timeUs.value_or(0),
                   sum.timeUs.value_or(-1));
  EXPECT_DOUBLE_EQ(
      llvm::cantFail(model.estimateStep({.gapUs = 0})).schedule.timeUs,
      sum.timeUs.value_or(-1));
  EXPECT_EQ(print(), before);
  // It is no longer the op that was costed.
  ops[1]->setAttr(kGivenAttr, Builder(&context).getF64FloatAttr(3));
  EXPECT_EQ(model.getOpCost(ops[1]).timeUs, 3);
}

TEST_F(CostModelTest, AShardedOpCostsWhatItsLocalShapesDo) {
  CostModel model = create();
  std::optional<double> local = model.getOpCost(ops[3]).timeUs;
  ASSERT_TRUE(local);
  EXPECT_EQ(model.getOpCost({ops[0], {rows, whole}, {rows}}).timeUs, local);
  EXPECT_EQ(model.getOpCost({ops[0], {rows}}).timeUs, local);
  EXPECT_TRUE(model.getOpCost({ops[0], {columns, rows}, {partial}}));
}

TEST_F(CostModelTest, NamesWhatIsImpossible) {
  CostModel model = create();
  auto explain = [&](const Candidate &candidate) {
    return model.getOpCost(candidate).reason;
  };
  EXPECT_THAT(explain({ops[0], {{{{{"x", 3}}}, {{0}}}}}),
              HasSubstr("size 256, which 3 devices"));
  EXPECT_THAT(explain({ops[0], {{mesh, {{0}, {0}}}}}),
              HasSubstr("axis 'x' is used twice"));
  EXPECT_THAT(explain({ops[0], {columns, whole}}),
              HasSubstr("impossible sharding"));
  EXPECT_THAT(explain({ops[0], {columns, rows}, {whole}}),
              HasSubstr("must be a partial sum"));
  EXPECT_THAT(explain({ops[0], {rows, columns}}),
              HasSubstr("splits two different dimensions"));
  Mesh square{{{"x", 2}, {"y", 2}}};
  Sharding alongX{square, {{0}}}, alongY{square, {{1}}};
  EXPECT_THAT(explain({ops[2], {alongX, alongY}}),
              HasSubstr("along {x} in one tensor and along {y}"));
}

TEST_F(CostModelTest, AsksAHostsOpForItsCost) {
  CostModel model = create();
  EXPECT_EQ(model.getOpCost(ops[4]).timeUs, 256);
  EXPECT_EQ(model.getOpCost({ops[4], {rows}, {rows}}).timeUs, 128);
  EXPECT_THAT(model.getOpCost({ops[4], {columns}, {columns}}).reason,
              HasSubstr("impossible sharding"));
}

TEST_F(CostModelTest, MapsMeshAxesToHosts) {
  CostModel model = create("h100", 2);
  auto ask = [&](const Mesh &on, int axis) {
    return model.getCollectiveCost(Collective::AllReduce, 100 << 10, on, axis);
  };
  EXPECT_NEAR(ask(mesh, 1).timeUs.value_or(0), 110, 1e-9);
  EXPECT_NEAR(ask(mesh, 0).timeUs.value_or(0), 1100, 1e-9);
  EXPECT_EQ(ask(mesh, 0).source, CostSource::Interpolated);
  EXPECT_EQ(ask({{{"x", 1}}}, 0).source, CostSource::Free);
  EXPECT_THAT(ask({{{"x", 6}}}, 0).reason,
              HasSubstr("6 devices do not fill whole hosts of 4"));
  EXPECT_THAT(ask({{{"x", 16}}}, 0).reason,
              HasSubstr("16 devices, and the cluster has 2 hosts of 4"));
  EXPECT_THAT(ask(mesh, 2).reason, HasSubstr("no axis number 2"));
}

TEST_F(CostModelTest, GroupShapesAgreeWithCountingDevices) {
  CostModel model = create();
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Mesh any;
    MeshAxes axes;
    for (int axis = 0; axis < 3; ++axis) {
      any.axes.push_back({"", 1 + static_cast<int64_t>(random() % 8)});
      axes.append(random() % 2, axis);
    }
    if (any.getSize() % 4 != 0 || any.getSize(axes) == 1)
      continue;
    std::pair<size_t, int> worst;
    for (const Shape &group : any.getGroups(axes)) {
      std::map<int64_t, int> hosts;
      for (int64_t device : group)
        ++hosts[device / 4];
      worst =
          std::max(worst, {hosts.size(),
                           *llvm::max_element(llvm::make_second_range(hosts))});
    }
    EXPECT_EQ(model.getCollectiveCost(Collective::AllReduce, 4096, any, axes)
                  .basis.split(',')
                  .first,
              llvm::formatv("{0}x{1}", worst.first, worst.second).str());
  }
}

TEST_F(CostModelTest, PlansResharding) {
  // The tensor has 128 KiB.
  EXPECT_EQ(plan(whole, rows), "");
  EXPECT_EQ(plan(rows, whole), "all_gather(0) 128;");
  EXPECT_EQ(plan(rows, columns), "all_to_all(0) 64;");
  EXPECT_EQ(plan({mesh, {{0, 1}}}, {mesh, {{}, {0, 1}}}),
            "all_to_all(0,1) 16;");
  EXPECT_EQ(plan(partial, whole), "all_reduce(0) 128;");
  EXPECT_EQ(plan(partial, rows), "reduce_scatter(0) 128;");
  EXPECT_EQ(plan(partial, {mesh, {{1}}}), "all_reduce(0) 32;");
  EXPECT_EQ(plan({mesh, {}, {0, 1}}, rows),
            "reduce_scatter(0) 128;all_reduce(1) 64;");
  EXPECT_EQ(plan({mesh, {{0}, {1}}}, whole), "all_gather(0,1) 128;");
  EXPECT_EQ(plan({mesh, {{0, 1}}}, {mesh, {{1, 0}}}), "send_recv(0,1) 16;");
  auto type = cast<ShapedType>(ops[0]->getResult(0).getType());
  EXPECT_NEAR(
      create().getReshardCost(type, partial, {mesh, {{1}}}).timeUs.value_or(0),
      420 + create()
                .getTransferCost(Transfer::OnDevice, 32 << 10)
                .timeUs.value_or(0),
      1e-9);
  EXPECT_EQ(
      llvm::cantFail(CostModel::getBytesPerDevice(type, {mesh, {{0}, {1}}})),
      16 << 10);
}

TEST_F(CostModelTest, ConvertsShardings) {
  Sharding sdy = llvm::cantFail(
      Sharding::fromSdy(function.getArgAttr(0, "sdy.sharding"), function));
  EXPECT_EQ(sdy.mesh, mesh);
  EXPECT_EQ(sdy.dims, (SmallVector<MeshAxes>{{1}, {}}));
  EXPECT_EQ(sdy.partial, MeshAxes{0});
  EXPECT_EQ(
      llvm::cantFail(
          llvm::cantFail(Sharding::fromShard(ops[5])).getLocalShape({16, 16})),
      (Shape{16, 2}));
}

TEST_F(CostModelTest, ThreadsGetTheSameAnswers) {
  auto askAll = [&](const CostModel &model) {
    Cost sum{0.0};
    for (int64_t size : {2, 4, 8, 16, 32}) {
      Sharding split{{{{"x", size}}}, {{0}}};
      sum += model.getOpCost(ops[0]);
      sum += model.getOpCost({ops[0], {split}});
      sum +=
          model.getCollectiveCost(Collective::AllGather, 5000, split.mesh, 0);
    }
    return sum.timeUs.value_or(-1);
  };
  CostModel shared = create();
  std::vector<double> answers(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(answers.size());
    for (double &answer : answers)
      threads.emplace_back([&] { answer = askAll(shared); });
  }
  EXPECT_GT(answers[0], 0);
  EXPECT_THAT(answers, testing::Each(askAll(create())));
}

TEST_F(CostModelTest, MeasuresCandidatesOnRequest) {
  CostModel model = create("cpu");
  std::array<Candidate, 2> candidates{{{ops[0], {rows}}, {ops[1], {columns}}}};
  EXPECT_THAT(model.getOpCost(candidates[0]).reason, HasSubstr("measure it"));
  ASSERT_EQ(toString(model.measure(candidates)), "");
  for (const Candidate &candidate : candidates)
    EXPECT_EQ(model.getOpCost(candidate).source, CostSource::Measured);
  EXPECT_EQ(create("cpu").getOpCost({ops[0], {whole, columns}}).source,
            CostSource::Interpolated);
}

TEST_F(CostModelTest, KeepsWarningsForItsHost) {
  EXPECT_THAT(create().getDiagnostics(), testing::IsEmpty());
  std::remove(database.c_str());
  std::ofstream(database.c_str())
      << R"({"format":"prof-results","version":1,"device":{"name":"lab",)"
      << R"("kind":"cpu","model":"","threads":1,"libraries":{}}})"
      << "\n{\"cut";
  std::vector<Diagnostics::Entry> entries = create().getDiagnostics();
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].severity, Diagnostics::Severity::Warning);
  EXPECT_THAT(entries[0].text, HasSubstr("cut short"));
}

TEST_F(CostModelTest, IsAnAnalysis) {
  ModuleAnalysisManager manager(*module, nullptr);
  const CostModel &model = AnalysisManager(manager).getAnalysis<CostModel>();
  EXPECT_EQ(
      model.getCollectiveCost(Collective::AllReduce, 1024, mesh, 1).timeUs, 11);
}
