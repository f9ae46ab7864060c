// Custom calls. XLA's own markers become JAX's, and the rest stay custom calls.

#include "Importer.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Diagnostics.h"

namespace mlir::prof::xla {

bool hasWorkspace(const Call &call) {
  std::string target = call.instruction.getTarget();
  if (call.shape.parts.size() < 2 ||
      !(target.starts_with("__cu") || target.starts_with("te_")))
    return false;
  const HloShape &last = call.shape.parts.back();
  return last.sizes.size() == 1 &&
         (last.element == "u8" || last.element == "s8");
}

/// A typed call's settings are an MLIR dictionary, and any other's a string.
static Attribute parseSettings(const Call &call, MLIRContext *context) {
  std::string text = call.getBackendText();
  ScopedDiagnosticHandler silence(context,
                                  [](Diagnostic &) { return success(); });
  // After optimisation they are in a field of XLA's own.
  llvm::json::Value config = call.getBackendConfig();
  if (const llvm::json::Object *fields = config.getAsObject())
    if (const auto *own = fields->getObject("custom_call_backend_config"))
      text = own->getString("attributes")
                 .value_or(own->getString("opaque").value_or(""));
  call.checkNesting(text);
  if (call.get("api_version").ends_with("FFI"))
    if (auto fields =
            dyn_cast_if_present<DictionaryAttr>(parseAttribute(text, context)))
      return fields;
  return StringAttr::get(context, text);
}

/// CUB sorts keys, and perhaps values with them, along the last dimension.
static Values importRadixSort(Importer &importer, const Call &call) {
  int64_t dim = std::ssize(call.getOperandShape(0).sizes) - 1;
  Operation *sort = importer.create(
      "sort", ValueRange(call.operands).getTypes(), call.operands,
      importer.makeInteger("dimension", dim), /*regions=*/1);
  OpBuilder::InsertionGuard guard(importer.b);
  Block *body = importer.b.createBlock(&sort->getRegion(0));
  for (Value operand : call.operands) {
    auto type = dyn_cast<ShapedType>(operand.getType());
    if (!type)
      call.instruction.fail("sorts a token");
    body->addArguments(
        {type.clone(ArrayRef<int64_t>()), type.clone(ArrayRef<int64_t>())},
        {importer.location, importer.location});
  }
  importer.create("return", {},
                  importer
                      .create("compare",
                              RankedTensorType::get({}, importer.b.getI1Type()),
                              body->getArguments().take_front(2),
                              importer.makeOpaque("comparison_direction",
                                                  "comparison_direction LT"))
                      ->getResults());
  return sort->getResults();
}

Values Importer::importCustomCall(const Call &call) {
  std::string target = call.instruction.getTarget();
  if (target.empty())
    call.instruction.fail("needs custom_call_target=");
  if (target == "AllocateBuffer")
    return Values(call.shape.leafCount);
  Values results = StringRef(target).contains_insensitive("cub") &&
                           StringRef(target).contains_insensitive("sort")
                       ? importRadixSort(*this, call)
                       : importLibraryCall(call);
  if (!results.empty()) {
    results.resize(call.shape.leafCount);
    return results;
  }
  if (target == "TopK" || target == "__gpu$TopK") {
    ArrayRef<int64_t> sizes = call.shape.leafCount == 2
                                  ? ArrayRef(call.shape.getLeaves()[0]->sizes)
                                  : ArrayRef<int64_t>();
    if (sizes.empty())
      call.instruction.fail("needs values and indices as its results");
    return create("chlo.top_k", call, makeInteger("k", sizes.back()))
        ->getResults();
  }

  auto named = [&](StringRef name) {
    return NamedAttribute("call_target_name", b.getStringAttr(name));
  };
  // Shardy's manual regions cross with all of their arrays at once.
  if (bool enters = target == "xla.sdy.GlobalToLocalShape";
      enters || target == "xla.sdy.LocalToGlobalShape") {
    for (auto [operand, type] :
         llvm::zip(call.operands, getTypes(call.shape, call.isScheduled)))
      results.push_back(create("custom_call", type, operand,
                               named(enters ? "SPMDFullToShardShape"
                                            : "SPMDShardToFullShape"))
                            ->getResult(0));
    return results;
  }
  std::string memory = Fields(call.get("frontend_attributes"))
                           .getString("_xla_buffer_placement");
  if (target == "MoveToHost" || target == "MoveToDevice") {
    memory = target == "MoveToHost" ? "pinned_host" : "device";
    target = "annotate_device_placement";
  }
  NamedAttrList attributes{named(target)};
  if (!memory.empty())
    attributes.set("mhlo.frontend_attributes",
                   b.getDictionaryAttr(
                       {{"_xla_buffer_placement", b.getStringAttr(memory)}}));
  if (call.get("custom_call_has_side_effect") == "true")
    attributes.set("has_side_effect", b.getBoolAttr(true));
  if (StringRef text = call.get("backend_config"); !text.empty()) {
    Attribute &known = settings[text];
    if (!known)
      known = parseSettings(call, b.getContext());
    attributes.set("backend_config", known);
    if (isa<DictionaryAttr>(known))
      attributes.push_back(makeInteger("api_version", 4, /*width=*/32));
  }
  results = create("custom_call", call, attributes.getAttrs())->getResults();
  if (isInKernel && hasWorkspace(call))
    results.back() = {};
  return results;
}

} // namespace mlir::prof::xla
