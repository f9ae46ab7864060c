#ifndef PROF_LIB_TRANSFORMS_OPTIONS_H
#define PROF_LIB_TRANSFORMS_OPTIONS_H

#include "prof/Analysis/CostUpdate.h"

#include "prof/Support/Locale.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

/// Reports each option that is out of range. A pass holds one while it runs.
class OptionChecker {
public:
  explicit OptionChecker(MLIRContext *context)
      : location(UnknownLoc::get(context)) {}

  void require(bool condition, const Twine &message) {
    if (!condition)
      result = emitError(location, message);
  }

  /// The enumerator at the position of `value` in `names`.
  template <typename Enum>
  Enum choose(StringRef option, StringRef value, ArrayRef<StringRef> names) {
    const StringRef *found = llvm::find(names, value);
    require(found != names.end(),
            option + "=" + value + " is not one of " + llvm::join(names, ", "));
    return static_cast<Enum>(found == names.end() ? 0 : found - names.begin());
  }

  /// Reports what `action` throws.
  void attempt(function_ref<void()> action) {
    try {
      action();
    } catch (const std::exception &error) {
      require(false, error.what());
    }
  }

  Location location;
  LogicalResult result = success();

private:
  PlainNumbers numbers;
};

/// A pass that may write a file.
struct Exporter {
  virtual ~Exporter() = default;
  /// Empty if it writes none.
  virtual std::string getOutputFile() const = 0;
};

/// For the passes that have the lowering options.
template <typename Base>
struct LoweringPass : Base {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweringDialects(registry);
  }

  /// For a pass that only writes costs.
  LoweringCache *getCache() {
    this->template markAnalysesPreserved<LoweringCache>();
    return &this->template getAnalysis<LoweringCache>();
  }

  LoweringOptions getLoweringOptions(OptionChecker &check) const {
    check.require(this->batchSize >= 0, "batch-size cannot be negative");
    check.require(this->tripCount >= -1, "trip-count cannot be negative");
    check.require(this->routingSkew >= 0 && this->routingSkew <= 100,
                  "routing-skew must be from 0 to 100");
    FloatType type =
        parseElementType(this->elementType, check.location.getContext());
    check.require(type || this->elementType.empty(),
                  "element-type=" + this->elementType +
                      " is not one of f16, bf16, f32, f64");
    return {
        check.choose<FusionMode>("fusion", this->fusion, {"default", "none"}),
        this->entry,
        {this->results.begin(), this->results.end()},
        this->batchSize,
        {this->argShapes.begin(), this->argShapes.end()},
        this->tripCount,
        /*skipGivenOps=*/true,
        /*rank=*/std::nullopt,
        type,
        /*optimizes=*/true,
        this->routingSkew};
  }
};

} // namespace mlir::prof

#endif // PROF_LIB_TRANSFORMS_OPTIONS_H
