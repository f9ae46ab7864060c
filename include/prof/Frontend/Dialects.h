// The syntax of StableHLO, CHLO and `sdy`, so that exported models parse
// without those projects' libraries.

#ifndef PROF_FRONTEND_DIALECTS_H
#define PROF_FRONTEND_DIALECTS_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::prof {

/// Registers stand-ins for `stablehlo`, `chlo` and `sdy` that know only their
/// syntax. A compiler that has the real dialects must not call this.
void registerFrontendDialects(DialectRegistry &registry);

} // namespace mlir::prof

#endif // PROF_FRONTEND_DIALECTS_H
