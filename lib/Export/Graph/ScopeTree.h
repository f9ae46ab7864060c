#ifndef PROF_LIB_EXPORT_GRAPH_SCOPETREE_H
#define PROF_LIB_EXPORT_GRAPH_SCOPETREE_H

#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

/// The ops by their name scopes and loops, with repeated layers folded into
/// one.
struct ScopeTree {
  /// Constants and dead ops are left out.
  static ScopeTree build(const CostTable &table);

  /// The tree of the scopes that `focus` names; it has no sites if there are
  /// none.
  static ScopeTree buildFocused(const CostTable &table, StringRef focus);

  std::string name;
  /// For a loop, such as "12 trips".
  std::string trips;
  int64_t repeats = 1;
  /// All the leaves under it.
  std::vector<CallSiteId> sites;
  /// In the order in which they run. An op has none.
  std::vector<ScopeTree> children;
  /// Its time; or with no costs, a guess at its size.
  double weight = 0;
  /// Whether it is several cheap neighbours, under the name of one.
  bool isRun = false;
};

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_GRAPH_SCOPETREE_H
