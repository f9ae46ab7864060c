#ifndef PROF_DIALECT_IR_KERNELOPINTERFACE_TD
#define PROF_DIALECT_IR_KERNELOPINTERFACE_TD

include "mlir/IR/Interfaces.td"

def Prof_KernelOpInterface : OpInterface<"KernelOpInterface"> {
  let cppNamespace = "::mlir::prof";
  let description = [{
    An op that is one kernel launch, and so has a cost of its own. Buffer
    planning, the database, the models and the simulator know kernels only
    through this.
  }];
  let methods = [
    InterfaceMethod<[{
        Sets the key's `kind`, and what else is particular to the op. The work
        and the first operand's type are filled in already.
      }], "void", "describeKernel", (ins "::mlir::prof::KernelKey &":$key)>,
    InterfaceMethod<"The arithmetic of one execution.", "int64_t", "getFlops">,
    InterfaceMethod<
      "The bytes that it moves, if it does not touch all of its tensors.",
      "std::optional<int64_t>", "findBytes", (ins), "", "return std::nullopt;">,
    InterfaceMethod<
      "How many of its first operands it overwrites with its results.",
      "unsigned", "getInPlaceCount", (ins), "", "return 0;">
  ];
}

// The trait for a kernel's op, given the optional methods that it defines.
class Prof_Kernel<list<string> overridden = []>
    : DeclareOpInterfaceMethods<Prof_KernelOpInterface, overridden>;

#endif // PROF_DIALECT_IR_KERNELOPINTERFACE_TD
