// Quantized weights and their scales come in types that no kernel computes in.
// They are lowered to bytes. An op that moves them sees one element to a byte,
// and `convert` turns them into numbers.

#ifndef PROF_LIB_CONVERSION_STABLEHLO_PACKEDTYPES_H
#define PROF_LIB_CONVERSION_STABLEHLO_PACKEDTYPES_H

#include "prof/Conversion/Converter.h"

namespace mlir::prof::hlo {

/// Whether the op's handler can take tensors that are stored as bytes.
bool takesBytes(Operation *op);

/// Between a lowered tensor of the source type `type`, and one with an element
/// in each byte. Other tensors stay as they are.
Value unpack(TensorBuilder &b, Value bytes, Type type);
Value pack(TensorBuilder &b, Value elements, Type type);

/// The numbers, in f32, of an unpacked tensor of floats of the source type
/// `type`.
Value decodeBytes(TensorBuilder &b, Value elements, Type type);

} // namespace mlir::prof::hlo

#endif // PROF_LIB_CONVERSION_STABLEHLO_PACKEDTYPES_H
