// The ways to extend prof that docs/extending.md shows.

#include "prof/Analysis/BufferPlan.h"
#include "prof/Conversion/Converter.h"
#include "prof/Conversion/Registry.h"
#include "prof/Frontend/Dialects.h"
#include "prof/Providers/CostProvider.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace mlir::prof;
using testing::ElementsAre;
using Precedence = CostProvider::Precedence;

namespace {

/// Answers for the first `count` open entries, and records how many it saw.
struct FixedProvider : CostProvider {
  FixedProvider(Precedence precedence, size_t count, double timeUs)
      : CostProvider(precedence), count(count), timeUs(timeUs) {}

  void provide(KernelTable &, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override {
    diagnostics.note(llvm::formatv("{0:f0} saw {1}", timeUs, open.size()));
    for (KernelTable::Entry *entry : open.take_front(count)) {
      entry->cost.source = CostSource::Modelled;
      entry->cost.timing.medianUs = timeUs;
    }
  }

  size_t count;
  double timeUs;
};

class ExtensionTest : public testing::Test {
protected:
  ExtensionTest() {
    DialectRegistry registry;
    registry.insert<func::FuncDialect>();
    registerFrontendDialects(registry);
    registerLoweringDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.allowUnregisteredDialects();
  }

  /// A function that applies each op to the result of the one before.
  LoweredProgram lower(ArrayRef<StringRef> names) {
    std::string text =
        "!t = tensor<8x4xf32>\nfunc.func @main(%0: !t) -> !t {\n";
    for (auto [number, name] : llvm::enumerate(names))
      text += llvm::formatv("%{0} = \"{1}\"(%{2}) : (!t) -> !t\n", number + 1,
                            name, number);
    text += llvm::formatv("return %{0} : !t\n}", names.size());
    module = parseSourceString<ModuleOp>(text, &context);
    return *lowerToProf(*module, {.fusion = FusionMode::None});
  }

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
};

} // namespace

TEST_F(ExtensionTest, AHostsConversionMakesKernels) {
  registerConversion("mine.square", [](Converter &c, Operation *op) {
    Value x = c.get(op->getOperand(0));
    return c.define(op, c.b.multiply(x, x));
  });
  registerConversion("mine", [](Converter &c, Operation *) {
    return c.unsupported("it is not written yet");
  });
  LoweredProgram program = lower({"mine.square", "mine.cube"});
  KernelTable table(program, BufferPlan(program));

  ASSERT_EQ(table.entries.size(), 2U);
  EXPECT_EQ(table.entries[0].cost.reason, "it is not written yet");
  // 32 multiplications, and 32 floats read and written.
  EXPECT_EQ(table.entries[1].key->flops, 32);
  EXPECT_EQ(table.entries[1].key->bytes, 256);
}

TEST_F(ExtensionTest, ProvidersAreAskedByPrecedenceForWhatIsOpen) {
  LoweredProgram program =
      lower({"stablehlo.tanh", "stablehlo.sine", "stablehlo.cosine",
             "stablehlo.exponential", "stablehlo.tanh"});
  KernelTable table(program, BufferPlan(program));
  FixedProvider given(Precedence::Given, 1, 1), first(Precedence::Stored, 1, 2),
      second(Precedence::Stored, 1, 3), modelled(Precedence::Modelled, 9, 4);
  Diagnostics diagnostics;
  provideCosts(table, {&modelled, &first, nullptr, &second, &given},
               diagnostics);

  std::vector<double> times;
  times.reserve(table.launches.size());
  for (const KernelTable::Launch &launch : table.launches)
    times.push_back(table.entries[launch.entry].cost.timing.medianUs);
  EXPECT_THAT(times, ElementsAre(1, 2, 3, 4, 1));
  std::vector<std::string> notes;
  for (const Diagnostics::Entry &entry : diagnostics.getEntries())
    notes.push_back(entry.text);
  EXPECT_THAT(notes, ElementsAre("1 saw 4", "2 saw 3", "3 saw 2", "4 saw 1"));
}
