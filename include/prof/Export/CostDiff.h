// Compares the costs of two modules, op by op.

#ifndef PROF_EXPORT_COSTDIFF_H
#define PROF_EXPORT_COSTDIFF_H

#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

/// What changed between two annotated modules. See docs/views.md.
struct CostDiff {
  /// A change must exceed the noise, this share of the old time, and for ops
  /// that share of the old total.
  struct Limits {
    double threshold = 0.05, leastShare = 0.01;
  };
  /// The ops of one name in one scope, or the total.
  struct Row {
    double getChangeUs() const { return afterUs - beforeUs; }

    std::string op, scope;
    double beforeUs = 0, afterUs = 0, noiseUs = 0;
    /// "slower", "faster", "added", "removed", "unknown", "known" or "same".
    StringRef verdict = "same";
  };

  CostDiff(const CostTable &before, const CostTable &after,
           const Limits &limits);

  /// Whether the total or an op got slower, or an op lost its time. What is
  /// added counts through the total, since it may only have been renamed.
  bool hasRegressed() const;
  std::string show(bool asJson) const;

  Row total;
  /// Those that changed, the most first.
  std::vector<Row> rows;
};

} // namespace mlir::prof

#endif // PROF_EXPORT_COSTDIFF_H
