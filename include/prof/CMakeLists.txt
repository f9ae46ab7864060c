include_directories(${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)

set(LLVM_TARGET_DEFINITIONS Dialect/IR/ProfOps.td)
mlir_tablegen(Dialect/IR/ProfDialect.h.inc -gen-dialect-decls -dialect=prof)
mlir_tablegen(Dialect/IR/ProfDialect.cpp.inc -gen-dialect-defs -dialect=prof)
mlir_tablegen(Dialect/IR/ProfOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/IR/ProfOps.cpp.inc -gen-op-defs)
mlir_tablegen(Dialect/dialect.md -gen-dialect-doc -dialect=prof)

set(LLVM_TARGET_DEFINITIONS Dialect/IR/ProfAttrs.td)
mlir_tablegen(Dialect/IR/ProfEnums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/IR/ProfEnums.cpp.inc -gen-enum-defs)
mlir_tablegen(Dialect/IR/ProfAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=prof)
mlir_tablegen(Dialect/IR/ProfAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=prof)

set(LLVM_TARGET_DEFINITIONS Dialect/IR/KernelOpInterface.td)
mlir_tablegen(Dialect/IR/KernelOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(Dialect/IR/KernelOpInterface.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/CostOpInterface.td)
mlir_tablegen(Dialect/CostOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(Dialect/CostOpInterface.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Sharding/ShardingRuleOpInterface.td)
mlir_tablegen(Sharding/ShardingRuleOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(Sharding/ShardingRuleOpInterface.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Transforms/Passes.td)
mlir_tablegen(Transforms/Passes.h.inc -gen-pass-decls -name Prof)
mlir_tablegen(Transforms/passes.md -gen-pass-doc)

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/Dialect/IR
                    ${CMAKE_CURRENT_BINARY_DIR}/Sharding
                    ${CMAKE_CURRENT_BINARY_DIR}/Transforms)
add_public_tablegen_target(ProfIncGen)

# The references in docs/ are checked in; scripts/lint fails if they are stale.
add_custom_target(update-docs
  COMMAND ${CMAKE_COMMAND} -E copy Dialect/dialect.md Transforms/passes.md
          ${PROJECT_SOURCE_DIR}/docs
  DEPENDS ProfIncGen)
