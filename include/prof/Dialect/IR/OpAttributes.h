// Reads the attributes of ops whose dialect prof does not link. Such an op may
// be registered by the host, by prof's front end, or not at all.

#ifndef PROF_DIALECT_IR_OPATTRIBUTES_H
#define PROF_DIALECT_IR_OPATTRIBUTES_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

/// An attribute or property, whichever way the op holds it.
Attribute getOpAttribute(Operation *op, StringRef name);

/// Replaces it where the op holds it.
void setOpAttribute(Operation *op, StringRef name, Attribute value);

/// The printed form of an attribute; empty if the op lacks it.
std::string getAttributeText(Operation *op, StringRef name);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_OPATTRIBUTES_H
