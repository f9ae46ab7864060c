#ifndef PROF_SHARDING_SHARDINGRULEOPINTERFACE_TD
#define PROF_SHARDING_SHARDINGRULEOPINTERFACE_TD

include "mlir/IR/Interfaces.td"

def Prof_ShardingRuleOpInterface : OpInterface<"ShardingRuleOpInterface"> {
  let cppNamespace = "::mlir::prof";
  let description = [{
    Lets a host compiler say how its own ops can be split over devices.
  }];
  let methods = [
    InterfaceMethod<"Adds the op's factors. What it leaves out stays whole.",
      "void", "addShardingFactors",
      (ins "::mlir::prof::ShardingRuleBuilder &":$builder)>
  ];
}

#endif // PROF_SHARDING_SHARDINGRULEOPINTERFACE_TD
