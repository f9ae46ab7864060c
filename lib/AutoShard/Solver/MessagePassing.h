#ifndef PROF_LIB_AUTOSHARD_SOLVER_MESSAGEPASSING_H
#define PROF_LIB_AUTOSHARD_SOLVER_MESSAGEPASSING_H

#include <cstdint>
#include <map>
#include <vector>

namespace mlir::prof {

/// A sum of terms, each over the choices of one node or two.
class Energy {
public:
  using Table = std::vector<double>;
  struct Minimum {
    std::vector<int> choices;
    /// The least energy is no lower.
    double bound = 0;
    /// A node to branch on if the choices do not reach the bound, or negative.
    int doubtful = -1;
  };

  explicit Energy(std::vector<Table> nodes);
  /// `table` has a row for each of `from`'s choices.
  void addEdge(int from, int to, const Table &table);

  /// Takes what it reads off `effort`.
  Minimum minimize(int64_t &effort) &&;

private:
  struct Eliminated {
    int node;
    std::map<int, Table> edges;
  };
  class Core;

  int count(int node) const { return static_cast<int>(nodes[node].size()); }
  Eliminated eliminate(int node, int64_t &effort);
  /// The best choice, given those of the neighbours that have one.
  int chooseGiven(Table own, const std::map<int, Table> &around,
                  const std::vector<int> &choices) const;

  std::vector<Table> nodes;
  /// `edges[a][b]` has a row for each of a's choices.
  std::vector<std::map<int, Table>> edges;
};

} // namespace mlir::prof

#endif // PROF_LIB_AUTOSHARD_SOLVER_MESSAGEPASSING_H
