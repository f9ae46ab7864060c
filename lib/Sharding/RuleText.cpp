// A rule in the syntax of `#sdy.op_sharding_rule`.

#include "Rules.h"

#include "prof/Support/FieldText.h"

#include <map>

namespace mlir::prof {

static constexpr std::array<std::pair<FactorKind, StringLiteral>, 3> kKindNames{
    {{FactorKind::Reduction, "reduction"},
     {FactorKind::Replicated, "need_replication"},
     {FactorKind::Permutation, "permutation"}}};

static std::string getSymbol(size_t factor) {
  constexpr size_t kLast = 'z' - 'i';
  return factor <= kLast ? std::string(1, static_cast<char>('i' + factor))
                         : "z_" + std::to_string(factor - kLast);
}

static std::string
formatTensors(ArrayRef<ShardingRule::TensorFactors> tensors) {
  auto formatDim = [](ArrayRef<int> factors) {
    return llvm::join(llvm::map_range(factors, getSymbol), "");
  };
  auto formatTensor = [&](const ShardingRule::TensorFactors &dims) {
    return "[" + llvm::join(llvm::map_range(dims, formatDim), ", ") + "]";
  };
  return "(" + llvm::join(llvm::map_range(tensors, formatTensor), ", ") + ")";
}

std::string ShardingRule::format() const {
  std::string text =
      formatTensors(getOperands()) + "->" + formatTensors(getResults());
  SmallVector<std::string> sizes;
  std::map<FactorKind, SmallVector<std::string>> symbols;
  for (auto [number, factor] : llvm::enumerate(factors)) {
    sizes.push_back(getSymbol(number) + "=" + std::to_string(factor.size));
    symbols[factor.kind].push_back(getSymbol(number));
  }
  if (!sizes.empty())
    text += " {" + llvm::join(sizes, ", ") + "}";
  for (const auto &[kind, name] : kKindNames)
    if (symbols.contains(kind))
      text += (" " + name + "={" + llvm::join(symbols[kind], ", ") + "}").str();
  return text;
}

/// Of a dimension such as "ijz_1".
static SmallVector<StringRef> splitSymbols(StringRef text) {
  SmallVector<StringRef> symbols;
  while (!text.empty()) {
    symbols.push_back(
        text.take_front(text.find_first_not_of("_0123456789", 1)));
    text = text.drop_front(symbols.back().size());
  }
  return symbols;
}

void rules::addGivenFactors(ShardingRuleBuilder &b, StringRef text) {
  auto [tensors, rest] = text.split('{');
  // A minor factor is added after the major ones of its dimensions.
  struct Given {
    size_t depth = 0;
    SmallVector<Dim> dims;
  };
  std::map<StringRef, Given> given;
  size_t tensor = 0;
  for (StringRef part : llvm::drop_begin(llvm::split(tensors, '['))) {
    int64_t dim = 0;
    for (StringRef symbols : llvm::split(part.split(']').first, ',')) {
      for (auto [depth, symbol] :
           llvm::enumerate(splitSymbols(symbols.trim()))) {
        given[symbol].depth = std::max(given[symbol].depth, depth);
        given[symbol].dims.push_back({tensor, dim});
      }
      ++dim;
    }
    ++tensor;
  }
  std::multimap<size_t, StringRef> order;
  for (const auto &[symbol, own] : given)
    order.emplace(own.depth, symbol);
  for (StringRef symbol : llvm::make_second_range(order)) {
    FactorKind kind = Parallel;
    for (const auto &[each, name] : kKindNames)
      for (StringRef listed :
           llvm::split(StringRef(getField(rest, name)).trim("{}"), ','))
        kind = listed.trim() == symbol ? each : kind;
    int64_t size = -1;
    (void)StringRef(getField(rest.split('}').first, symbol))
        .getAsInteger(10, size);
    b.add(kind, given[symbol].dims, size);
  }
}

} // namespace mlir::prof
