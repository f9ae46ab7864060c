// Builds MLIR from an HLO module. Tuples are flattened, so an instruction
// becomes a list of values, one for each of its arrays.
//
// Layouts mean something only once XLA has scheduled a module. Between its
// kernels, a tensor then has its dimensions in the order of memory, so that a
// bitcast is a reshape. Inside a kernel, and in an unscheduled module, they are
// in HLO's order, and transposes lead from the one to the other.

#ifndef PROF_LIB_FRONTEND_HLO_IMPORTER_H
#define PROF_LIB_FRONTEND_HLO_IMPORTER_H

#include "Parser.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::prof::xla {

/// A null value is a workspace, or an asynchronous op's context.
using Values = SmallVector<Value, 1>;

/// An instruction that is being imported.
struct Call {
  StringRef get(StringRef attribute) const {
    return instruction.attributes.get(attribute);
  }
  /// Fails unless it has that operand, and it is an array.
  const HloShape &getOperandShape(size_t position) const;
  /// Its `backend_config`, and that parsed, which is null unless it is JSON.
  std::string getBackendText() const;
  llvm::json::Value getBackendConfig() const;
  /// The parsers of JSON and of MLIR recurse.
  void checkNesting(StringRef settings) const;

  const HloInstruction &instruction;
  /// These two are the instruction's own, or what its `-start` stands for.
  StringRef opcode;
  const HloShape &shape;
  Values operands;
  /// Whether it is between the kernels of a scheduled module.
  bool isScheduled = false;
};

/// Its methods throw `HloError`.
class Importer {
public:
  Importer(const HloModule &hlo, StringRef file, ModuleOp module);

  void importModule();

  // Computations.cpp: computations and control flow.
  Values importBody(const HloComputation &computation,
                    ArrayRef<Value> arguments, bool isScheduled);
  Values import(const Call &call);
  /// Gives an op's region the computation, as a function of its parameters.
  void importRegion(Region &region, const HloComputation &computation,
                    bool isScheduled);

  // Builders.cpp: types, ops and layouts.
  Type getType(const HloShape &array, bool isScheduled);
  SmallVector<Type> getTypes(const HloShape &shape, bool isScheduled);
  /// A name without a dialect is StableHLO's.
  Operation *create(StringRef name, TypeRange types, ValueRange operands,
                    ArrayRef<NamedAttribute> attributes = {},
                    unsigned regions = 0);
  /// With the call's own results and operands.
  Operation *create(StringRef name, const Call &call,
                    ArrayRef<NamedAttribute> attributes = {},
                    unsigned regions = 0);
  NamedAttribute makeList(StringRef name, ArrayRef<int64_t> values);
  NamedAttribute makeInteger(StringRef name, int64_t value,
                             unsigned width = 64);
  /// For one of StableHLO's own, such as `dot<...>`.
  NamedAttribute makeOpaque(StringRef name, const Twine &text,
                            StringRef dialect = "stablehlo");
  /// Puts a buffer with no contents in the place of each null value.
  void fill(MutableArrayRef<Value> values, TypeRange types);
  Value toMemoryOrder(Value value, const HloShape &array);
  Value fromMemoryOrder(Value value, const HloShape &array);
  Value makeSplat(Type type, double value);

  Value importConstant(const Call &call);
  Values importInstruction(const Call &call);
  Values importCustomCall(const Call &call);
  /// Empty unless it is a call of cuBLAS or of cuDNN's convolutions.
  Values importLibraryCall(const Call &call);
  /// Null unless it is one.
  Operation *importCollective(const Call &call);

  // Schedule.cpp: what runs between the kernels of a scheduled module.
  Values importScheduled(const Call &call);
  Values importStart(const Call &call);
  Values importDone(const Call &call);
  /// Names an op that takes time, for XLA's profile.
  Operation *name(Operation *op);
  /// Makes the device wait for those values that are still under way.
  Values await(Values values);

  OpBuilder b;
  /// Of the instruction that is being imported.
  Location location;

private:
  struct Frame;

  Location locate(const HloInstruction &instruction, Frame &frame);
  Values importTupleElement(const HloInstruction &instruction, Frame &frame);
  Values importCall(const Call &call);
  Values importWhile(const Call &call);
  Values importConditional(const Call &call);
  void describeArguments(Operation *function);
  void describeModule();
  Values importKernel(const Call &call);
  Values importHostKernel(const Call &call);
  Value transfer(StringRef op, Value value, Type type);

  const HloModule &hlo;
  StringAttr file;
  ModuleOp module;
  /// Whether shardings are left over from before the partitioner.
  bool isPartitioned;
  /// The `op_name` and the name of the instruction that is being imported. One
  /// in a fusion or an asynchronous pair may have them from that.
  std::string scope, scheduledName;
  /// The names of the scheduled instructions that take no time.
  std::vector<std::string> untimed;
  bool isInStart = false, isInKernel = false;
  int depth = 0;
  size_t importedCount = 0;
  std::map<std::pair<const HloComputation *, bool>, Operation *> functions;
  DenseMap<StringRef, Attribute> groups, settings;
  /// The distinct kernels' own modules, each with its position.
  llvm::StringMap<int64_t> kernelTexts;
};

/// StableHLO's attributes for an instruction's `window`.
struct Window {
  Window(const HloInstruction &instruction, size_t rank);
  NamedAttribute getPadding(Builder &b) const;

  Integers sizes, strides, low, high, lhsDilations, rhsDilations, reversals;
};

/// A convolution's `dim_labels`, as the letters of its three tensors.
struct DimLabels {
  explicit DimLabels(const HloInstruction &instruction);

  std::string input, filter, result;
};

/// All of a convolution's attributes but its precision.
SmallVector<NamedAttribute> describeConvolution(Importer &importer,
                                                const DimLabels &labels,
                                                const Window &window,
                                                int64_t featureGroups,
                                                int64_t batchGroups);

/// `precisions` and `algorithm` are as HLO spells them, in lower case.
SmallVector<NamedAttribute> describePrecision(Importer &importer,
                                              StringRef precisions,
                                              StringRef algorithm);

/// Such as `a = [0, 1], b = [2]`, without the empty lists.
std::string
formatLists(std::initializer_list<std::pair<StringRef, Integers>> lists);

/// Whether the call's last result is memory that only the call itself uses.
bool hasWorkspace(const Call &call);

/// A module that runs only this instruction, on arrays in the order of memory.
/// It returns those that are `kept`. Equal kernels get equal texts.
std::string printAlone(const Call &call, ArrayRef<size_t> kept);

} // namespace mlir::prof::xla

#endif // PROF_LIB_FRONTEND_HLO_IMPORTER_H
