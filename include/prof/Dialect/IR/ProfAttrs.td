#ifndef PROF_DIALECT_IR_PROFATTRS_TD
#define PROF_DIALECT_IR_PROFATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "prof/Dialect/IR/ProfBase.td"

//===----------------------------------------------------------------------===//
// Enums
//===----------------------------------------------------------------------===//

class Prof_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::prof";
}

// An enum to C++ and to the verifier, held as its case's name. Kernel keys hash
// attributes as they are printed, so another spelling would orphan stored times.
class Prof_EnumAttr<Prof_Enum info> : StringBasedAttr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && ::mlir::prof::symbolize" #
          info.className # "(::llvm::cast<::mlir::StringAttr>($_self).getValue())">,
    info.summary> {
  let returnType = "::mlir::prof::" # info.className;
  let convertFromStorage =
      "*::mlir::prof::symbolize" # info.className # "($_self.getValue())";
  let constBuilderCall = "$_builder.getStringAttr(::mlir::prof::stringifyEnum($0))";
}

def Prof_CollectiveKind : Prof_Enum<"CollectiveKind", "a kind of collective", [
  I32EnumCase<"AllReduce", 0, "all_reduce">,
  I32EnumCase<"AllGather", 1, "all_gather">,
  I32EnumCase<"AllToAll", 2, "all_to_all">,
  I32EnumCase<"ReduceScatter", 3, "reduce_scatter">,
  I32EnumCase<"CollectivePermute", 4, "collective_permute">,
  I32EnumCase<"CollectiveBroadcast", 5, "collective_broadcast">,
  I32EnumCase<"CrossReplicaSum", 6, "cross-replica-sum">,
  I32EnumCase<"RaggedAllToAll", 7, "ragged_all_to_all">,
  I32EnumCase<"Send", 8, "send">,
  I32EnumCase<"Recv", 9, "recv">,
  I32EnumCase<"SendRecv", 10, "send_recv">,
  I32EnumCase<"Broadcast", 11, "broadcast">,
  I32EnumCase<"Gather", 12, "gather">,
  I32EnumCase<"Reduce", 13, "reduce">,
  I32EnumCase<"Scatter", 14, "scatter">,
  I32EnumCase<"Shift", 15, "shift">,
  I32EnumCase<"UpdateHalo", 16, "update_halo">
]>;
def Prof_CollectiveKindAttr : Prof_EnumAttr<Prof_CollectiveKind>;

def Prof_ExchangeKind : Prof_Enum<"ExchangeKind", "a kind of exchange", [
  I32EnumCase<"AllReduce", 0, "all_reduce">,
  I32EnumCase<"AllGather", 1, "all_gather">,
  I32EnumCase<"AllToAll", 2, "all_to_all">,
  I32EnumCase<"ReduceScatter", 3, "reduce_scatter">,
  I32EnumCase<"Broadcast", 4, "broadcast">,
  I32EnumCase<"SendRecv", 5, "send_recv">,
  I32EnumCase<"Send", 6, "send">,
  I32EnumCase<"Receive", 7, "receive">
]>;
def Prof_ExchangeKindAttr : Prof_EnumAttr<Prof_ExchangeKind>;

def Prof_Reduction : Prof_Enum<"Reduction", "a reduction", [
  I32EnumCase<"None", 0, "">,
  I32EnumCase<"Sum", 1, "sum">,
  I32EnumCase<"Product", 2, "product">,
  I32EnumCase<"Min", 3, "min">,
  I32EnumCase<"Max", 4, "max">
]>;
def Prof_ReductionAttr : Prof_EnumAttr<Prof_Reduction>;

def Prof_AttentionRole : Prof_Enum<"AttentionRole", "a tensor's role in attention", [
  I32EnumCase<"Q", 0, "q">,
  I32EnumCase<"K", 1, "k">,
  I32EnumCase<"V", 2, "v">,
  I32EnumCase<"Bias", 3, "bias">,
  I32EnumCase<"O", 4, "o">,
  I32EnumCase<"Stats", 5, "stats">,
  I32EnumCase<"Do", 6, "do">,
  I32EnumCase<"Dq", 7, "dq">,
  I32EnumCase<"Dk", 8, "dk">,
  I32EnumCase<"Dv", 9, "dv">,
  I32EnumCase<"Dbias", 10, "dbias">,
  I32EnumCase<"QueryLengths", 11, "q_lengths">,
  I32EnumCase<"KeyLengths", 12, "kv_lengths">,
  I32EnumCase<"KeyPages", 13, "k_pages">,
  I32EnumCase<"ValuePages", 14, "v_pages">
]>;
def Prof_AttentionRoleAttr : Prof_EnumAttr<Prof_AttentionRole>;

def Prof_HostAction : Prof_Enum<"HostAction", "something that a host does", [
  I32EnumCase<"Rank", 0, "rank">,
  I32EnumCase<"Hold", 1, "hold">,
  I32EnumCase<"Allocate", 2, "allocate">,
  I32EnumCase<"Free", 3, "free">,
  I32EnumCase<"Work", 4, "work">,
  I32EnumCase<"Stream", 5, "stream">,
  I32EnumCase<"Record", 6, "record">,
  I32EnumCase<"Wait", 7, "wait">,
  I32EnumCase<"Synchronize", 8, "synchronize">
]>;
def Prof_HostActionAttr : Prof_EnumAttr<Prof_HostAction>;

//===----------------------------------------------------------------------===//
// Locations
//===----------------------------------------------------------------------===//

def Prof_OriginAttr : LocationAttrDef<Prof_Dialect, "Origin"> {
  let mnemonic = "origin";
  let summary = "The source op and call path that a lowered op comes from";
  let description = [{
    `site` numbers the source op among all ops on all call paths, and `source`
    is its location. `merged` lists the call sites whose ops were simplified
    into this one's, so that its kernel does their work too.

    ```mlir
    %t = prof.view %x ... loc(#prof.origin<7, loc("model.py":3:8) merged [5, 6]>)
    ```
  }];
  let parameters = (ins "unsigned":$site, "::mlir::LocationAttr":$source,
                        OptionalArrayRefParameter<"unsigned">:$merged);
  let assemblyFormat = "`<` $site `,` $source (`merged` ` ` `[` $merged^ `]`)? `>`";
}

#endif // PROF_DIALECT_IR_PROFATTRS_TD
