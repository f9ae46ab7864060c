// A node with one or two neighbours is folded into them, which loses nothing
// and removes most of a model. What is left is solved by sequential
// tree-reweighted message passing (Kolmogorov, 2006). That climbs the dual of
// the linear relaxation, so it gives a bound too, and the bound is usually
// reached.

#include "MessagePassing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

namespace mlir::prof {

using Table = Energy::Table;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// For each column, the least of its entries plus their rows' offsets.
static void minimizeColumns(const Table &offsets, const Table &table,
                            double *least) {
  size_t columns = table.size() / offsets.size();
  std::fill_n(least, columns, kInfinity);
  for (size_t row = 0; row < offsets.size(); ++row)
    for (size_t column = 0; column < columns; ++column)
      least[column] =
          std::min(least[column], offsets[row] + table[row * columns + column]);
}

static void addTo(Table &sum, const Table &other) {
  for (size_t i = 0; i < sum.size(); ++i)
    sum[i] += other[i];
}

/// Returns what it took off.
static double normalize(Table &table) {
  double least = std::ranges::min(table);
  for (double &each : table)
    each -= least;
  return least;
}

Energy::Energy(std::vector<Table> nodes)
    : nodes(std::move(nodes)), edges(this->nodes.size()) {}

void Energy::addEdge(int from, int to, const Table &table) {
  Table &there = edges[from][to], &back = edges[to][from];
  there.resize(table.size());
  back.resize(table.size());
  size_t rows = count(from), columns = count(to);
  for (size_t row = 0; row < rows; ++row)
    for (size_t column = 0; column < columns; ++column)
      back[column * rows + row] = there[row * columns + column] +=
          table[row * columns + column];
}

Energy::Eliminated Energy::eliminate(int node, int64_t &effort) {
  Eliminated gone{node, std::exchange(edges[node], {})};
  for (const auto &[other, table] : gone.edges)
    edges[other].erase(node);
  if (count(node) == 1 || gone.edges.size() == 1) {
    Table offsets = nodes[node];
    for (const auto &[other, table] : gone.edges) {
      Table least(count(other));
      minimizeColumns(offsets, table, least.data());
      addTo(nodes[other], least);
      std::ranges::fill(offsets, 0);
    }
  } else if (gone.edges.size() == 2) {
    const auto &[first, toFirst] = *gone.edges.begin();
    const auto &[second, toSecond] = *gone.edges.rbegin();
    size_t rows = count(first), columns = count(second);
    Table joined(rows * columns), offsets(count(node));
    for (size_t row = 0; row < rows; ++row) {
      for (size_t own = 0; own < offsets.size(); ++own)
        offsets[own] = nodes[node][own] + toFirst[own * rows + row];
      minimizeColumns(offsets, toSecond, &joined[row * columns]);
    }
    addEdge(first, second, joined);
    effort -= std::ssize(joined) * count(node);
  }
  return gone;
}

int Energy::chooseGiven(Table own, const std::map<int, Table> &around,
                        const std::vector<int> &choices) const {
  for (const auto &[other, table] : around)
    for (size_t choice = 0; choices[other] >= 0 && choice < own.size();
         ++choice)
      own[choice] += table[choice * count(other) + choices[other]];
  return static_cast<int>(std::ranges::min_element(own) - own.begin());
}

/// The nodes that are left.
class Energy::Core {
public:
  Core(Energy &energy, std::vector<int> order, int64_t &effort);
  void minimize(Minimum &minimum);

private:
  struct Link {
    int other;
    const Table *table;
    /// The messages from the other node, and to it.
    Table *in, *out;
  };

  Table getBelief(int node) const;
  /// Returns a bound.
  double sweep(bool isForward);
  /// Chooses in order, and returns the energy.
  double round(std::vector<int> &choices) const;

  Energy &energy;
  std::vector<int> order;
  int64_t &effort;
  std::map<std::pair<int, int>, Table> messages;
  std::vector<std::vector<Link>> links;
};

Energy::Core::Core(Energy &energy, std::vector<int> order, int64_t &effort)
    : energy(energy), order(std::move(order)), effort(effort),
      links(energy.nodes.size()) {
  for (int node : this->order)
    for (const auto &[other, table] : energy.edges[node]) {
      links[node].push_back(
          {other, &table, &messages[{other, node}], &messages[{node, other}]});
      links[node].back().in->resize(energy.count(node));
    }
}

Table Energy::Core::getBelief(int node) const {
  Table belief = energy.nodes[node];
  for (const Link &link : links[node])
    addTo(belief, *link.in);
  return belief;
}

double Energy::Core::sweep(bool isForward) {
  double bound = 0;
  Table offsets;
  for (size_t place = 0; place < order.size(); ++place) {
    int node = order[isForward ? place : order.size() - 1 - place];
    auto isAhead = [&](const Link &link) {
      return (link.other > node) == isForward;
    };
    int64_t ahead = std::ranges::count_if(links[node], isAhead);
    auto chains =
        static_cast<double>(std::max(ahead, std::ssize(links[node]) - ahead));
    Table belief = getBelief(node);
    bound += normalize(belief);
    offsets.resize(belief.size());
    for (const Link &link : links[node]) {
      if (!isAhead(link))
        continue;
      for (size_t own = 0; own < belief.size(); ++own)
        offsets[own] = belief[own] / chains - (*link.in)[own];
      minimizeColumns(offsets, *link.table, link.out->data());
      bound += normalize(*link.out);
      effort -= std::ssize(*link.table);
    }
  }
  return bound;
}

double Energy::Core::round(std::vector<int> &choices) const {
  for (int node : order)
    choices[node] = -1;
  double sum = 0;
  for (int node : order) {
    Table own = energy.nodes[node];
    for (const Link &link : links[node])
      if (link.other > node)
        addTo(own, *link.in);
    int choice = choices[node] =
        energy.chooseGiven(own, energy.edges[node], choices);
    sum += energy.nodes[node][choice];
    for (const Link &link : links[node])
      if (link.other < node)
        sum += (*link.table)[choice * energy.count(link.other) +
                             choices[link.other]];
  }
  return sum;
}

void Energy::Core::minimize(Minimum &minimum) {
  constexpr int kMostSweeps = 600, kPatience = 20;
  constexpr double kReached = 1e-9, kStalled = 0.01;
  std::vector<int> choices = minimum.choices;
  double best = kInfinity, bound = -kInfinity, earlierGap = kInfinity;
  for (int sweeps = 1; sweeps <= kMostSweeps; ++sweeps) {
    sweep(/*isForward=*/true);
    bound = std::max(bound, sweep(/*isForward=*/false));
    if (double own = round(choices); own < best) {
      best = own;
      minimum.choices = choices;
    }
    double gap = best - bound;
    if (gap <= kReached * std::abs(best) ||
        (sweeps % kPatience == 0 &&
         gap > (1 - kStalled) * std::exchange(earlierGap, gap)))
      break;
  }
  minimum.bound += std::min(bound, best);
  double mostRegret = -1;
  for (int node : order) {
    Table belief = getBelief(node);
    normalize(belief);
    if (double regret = belief[minimum.choices[node]]; regret > mostRegret) {
      mostRegret = regret;
      minimum.doubtful = node;
    }
  }
}

Energy::Minimum Energy::minimize(int64_t &effort) && {
  Minimum minimum{std::vector<int>(nodes.size(), -1)};
  std::set<int> left, pending;
  for (int node = 0; node < std::ssize(nodes); ++node)
    left.insert(left.end(), node);
  std::vector<Eliminated> eliminated;
  for (pending = left; !pending.empty();) {
    int node = pending.extract(pending.begin()).value();
    if (edges[node].size() > 2 && count(node) > 1)
      continue;
    if (edges[node].empty())
      minimum.bound += std::ranges::min(nodes[node]);
    left.erase(node);
    for (const auto &[other, table] :
         eliminated.emplace_back(eliminate(node, effort)).edges)
      pending.insert(other);
  }
  if (!left.empty())
    Core(*this, {left.begin(), left.end()}, effort).minimize(minimum);
  for (; !eliminated.empty(); eliminated.pop_back()) {
    const auto &[node, around] = eliminated.back();
    minimum.choices[node] = chooseGiven(nodes[node], around, minimum.choices);
  }
  return minimum;
}

} // namespace mlir::prof
