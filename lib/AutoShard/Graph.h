// A model as the search sees it: its calls are inlined, and everything that
// takes a sharding is a node with a rule. Besides the ops, those are the
// arguments and results, and what loops and branches hand on. A tensor with
// several uses goes through a fork first, so that they can share one reshard.

#ifndef PROF_LIB_AUTOSHARD_GRAPH_H
#define PROF_LIB_AUTOSHARD_GRAPH_H

#include "prof/Conversion/Lowering.h"
#include "prof/Sharding/ShardingRule.h"

#include <deque>
#include <set>

namespace mlir::prof::autoshard {

/// A sharding that the user has asked for.
struct Wish {
  Sharding sharding;
  OpenDims open;

  bool operator==(const Wish &other) const {
    return sharding.dims == other.sharding.dims &&
           open.isOpen == other.open.isOpen &&
           open.replicated == other.open.replicated;
  }
};

/// What an op costs like. `Port` is for a node that is no op.
enum class Role : uint8_t { Port, View, Map, Reduce, Move, Heavy };

/// What equal nodes share.
struct NodeType {
  Role role;
  ShardingRule rule;
  SmallVector<Type> types;
  /// The first of them; null for a port.
  Operation *op = nullptr;
  /// By tensor. An identity has one at most, and a manual region one for each.
  SmallVector<Wish, 0> wishes;
  /// Whether it may take partial sums, and hand them on without reducing them.
  bool addsPartials = false;
  int number = 0;
};

struct Node {
  enum class Kind : uint8_t {
    Op,
    /// If the step returns its next value, that is its operand.
    Argument,
    Result,
    /// Takes a loop's first and next value, and gives that of a trip and the
    /// last.
    Carry,
    /// Takes each branch's value.
    Join,
    /// One of an optimization barrier's values.
    Barrier,
    Fork
  };
  struct Use {
    int tensor;
    /// Null for a fork's.
    OpOperand *source;
    /// The call whose function it is in.
    CallSiteId call;
    double runs;
    /// How many nodes come before it.
    int position;
    /// Whether a reshard for it lives through the peak of memory.
    bool keepsCopy = false;
  };

  Kind kind;
  const NodeType *type;
  CallSiteId site;
  /// Which of its op's values a port is for.
  unsigned number = 0;
  double runs = 1;
  SmallVector<Use, 2> operands;
  SmallVector<int, 1> results;
  /// It depends on no argument. XLA makes a copy for each use, so it has no
  /// sharding of its own.
  bool isConstant = false;
  /// Whether a heavy op comes before its results, and after its operands.
  bool followsHeavy = false, feedsHeavy = false;
};

struct Tensor {
  Value value;
  CallSiteId call;
  int node;
  unsigned number;
  /// Each a node and which of its operands.
  SmallVector<std::pair<int, unsigned>, 1> uses;
  /// Whether it is in memory, and not only inside a fused kernel.
  bool isStored = false;
  /// How many times its bytes count at the peak of memory.
  int copiesAtPeak = 0;
};

class Graph {
public:
  /// Shardings in the module must be on `mesh`. Throws `Error`.
  Graph(ModuleOp module, const LoweringOptions &options, const Mesh &mesh);

  FunctionOpInterface getEntry() const {
    return cast<FunctionOpInterface>(sites[0].op);
  }
  const Node &getProducer(int tensor) const {
    return nodes[tensors[tensor].node];
  }
  bool isConstant(int tensor) const { return getProducer(tensor).isConstant; }
  /// A site's nodes, in order.
  ArrayRef<int> getNodes(CallSiteId site) const { return nodesOfSites[site]; }

  CallSiteTree sites;
  std::vector<Node> nodes;
  std::vector<Tensor> tensors;
  std::deque<NodeType> types;
  /// For each of the entry function's arguments and results, its node.
  std::vector<int> arguments, results;
  /// For each node, the variable that it shares with those that are tied to it.
  /// Negative for a constant.
  std::vector<int> classes;
  int numClasses = 0;
  bool hasLoops = false;
  /// The names of the ops that stay whole for want of a rule.
  std::set<std::string> withoutRules;

private:
  class Builder;
  // GraphFacts.cpp
  void tieResults();
  void addForks();
  void findPartialSums();
  void findHeavyNeighbours();
  void findStored();
  void findPeak();
  // Classes.cpp
  void findClasses();

  const NodeType *getPortType(Type type, size_t numOperands, size_t numResults,
                              std::optional<Wish> wish = {});
  const NodeType *intern(llvm::hash_code key, function_ref<NodeType()> make);

  std::vector<SmallVector<int, 1>> nodesOfSites;
  DenseMap<llvm::hash_code, const NodeType *> knownTypes;
};

/// Empty for what is no ranked tensor.
ArrayRef<int64_t> getDims(Type type);

bool isManualRegion(Operation *op);

} // namespace mlir::prof::autoshard

#endif // PROF_LIB_AUTOSHARD_GRAPH_H
