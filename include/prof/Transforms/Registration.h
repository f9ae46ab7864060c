#ifndef PROF_TRANSFORMS_REGISTRATION_H
#define PROF_TRANSFORMS_REGISTRATION_H

// What a host compiler calls to get prof's passes.

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::prof {

/// The `prof` dialect, and those that the passes and `CostModel` create ops of.
void registerDialects(DialectRegistry &registry);

/// Every pass, and the pipeline `prof-predict`. It may be called again.
void registerPasses();

} // namespace mlir::prof

#endif // PROF_TRANSFORMS_REGISTRATION_H
