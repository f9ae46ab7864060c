# Parsing MLIR's headers is most of the time that a source takes to compile, so
# they are parsed once. prof's own are left out: editing one would rebuild all.

file(CONFIGURE OUTPUT PrecompiledHeader.cpp CONTENT "")
add_prof_library(ProfPrecompiledHeader MLIR INTERNAL
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/PrecompiledHeader.cpp)
target_precompile_headers(ProfPrecompiledHeader PRIVATE
  <llvm/ADT/MapVector.h> <llvm/ADT/StringExtras.h> <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h> <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/Math/IR/Math.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/PatternMatch.h> <nlohmann/json.hpp>)
