// Writes `prof.device`. See docs/attributes.md.

#ifndef PROF_LIB_PROVIDERS_DEVICEATTRIBUTE_H
#define PROF_LIB_PROVIDERS_DEVICEATTRIBUTE_H

#include "prof/Cost/Ceilings.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof {

DictionaryAttr describeCeilings(MLIRContext *context, const Ceilings &ceilings);

/// Does nothing for a device that is not known. `details` are further fields.
void describeDevice(ModuleOp module, const Environment &environment,
                    const NamedAttrList &details);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DEVICEATTRIBUTE_H
