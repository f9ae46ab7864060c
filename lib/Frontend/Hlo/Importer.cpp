// The module as a whole: its entry function's arguments, and its attributes.

#include "Importer.h"

#include "prof/Frontend/Hlo.h"
#include "prof/Frontend/XlaNames.h"
#include "prof/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::prof::xla {

/// The position of a tuple's element among its arrays.
static size_t findLeaf(const HloShape *shape, ArrayRef<int64_t> path,
                       const char *position) {
  size_t leaf = 0;
  for (int64_t index : path) {
    if (static_cast<size_t>(index) >= shape->parts.size())
      throw HloError{position, "an alias names an element that is not there"};
    shape = &shape->parts[index];
    leaf += shape->firstLeaf;
  }
  if (shape->isTuple())
    throw HloError{position, "an alias names a tuple"};
  return leaf;
}

void Importer::describeArguments(Operation *op) {
  auto function = cast<func::FuncOp>(op);
  std::vector<NamedAttrList> attributes(function.getNumArguments());
  // Before layouts are assigned, only the module's has the memory spaces.
  Scanner layout(hlo.attributes.get("entry_computation_layout"));
  HloShape declared = layout.accept("{") ? layout.readShape() : HloShape();
  SmallVector<const HloShape *, 1> arrays = declared.getLeaves();
  SmallVector<size_t> firsts;
  size_t position = 0;
  for (const HloInstruction *parameter : hlo.entry->parameters) {
    firsts.push_back(position);
    std::string name = parameter->getOpName();
    for (const HloShape *array : parameter->shape.getLeaves()) {
      NamedAttrList &own = attributes[position];
      if (array->isOnHost() ||
          (position < arrays.size() && arrays[position]->isOnHost()))
        own.set("mhlo.memory_kind", b.getStringAttr("pinned_host"));
      if (StringRef sharding = parameter->attributes.get("sharding");
          !isPartitioned && !sharding.empty())
        own.set("mhlo.sharding", b.getStringAttr(sharding));
      Location place = FileLineColLoc::get(file, parameter->line, 1);
      function.getArgument(position++)
          .setLoc(name.empty() ? place
                               : NameLoc::get(b.getStringAttr(name), place));
    }
  }

  // Such as `{ {0}: (1, {}, may-alias) }`, and for donors `{ (1, {}) }`.
  for (StringRef list : {"input_output_alias", "buffer_donor"}) {
    Scanner scanner(hlo.attributes.get(list));
    if (!scanner.accept("{"))
      continue;
    for (; !scanner.accept("}"); scanner.accept(",")) {
      const char *start = scanner.getPosition();
      NamedAttribute mark("jax.buffer_donor", b.getBoolAttr(true));
      if (scanner.sees("{")) {
        mark = makeInteger(
            "tf.aliasing_output",
            static_cast<int64_t>(findLeaf(&hlo.entry->root->shape,
                                          scanner.readIntegers(), start)),
            /*width=*/32);
        scanner.expect(":");
      }
      scanner.expect("(");
      auto number = static_cast<size_t>(scanner.readInteger());
      scanner.expect(",");
      if (number >= firsts.size())
        throw HloError{start, "an alias names a parameter that is not there"};
      attributes[firsts[number] +
                 findLeaf(&hlo.entry->parameters[number]->shape,
                          scanner.readIntegers(), start)]
          .set(mark.getName(), mark.getValue());
      scanner.readUntil("");
      scanner.expect(")");
    }
  }
  function.setAllArgAttrs(
      llvm::map_to_vector(attributes, [&](const NamedAttrList &own) {
        return own.getDictionary(b.getContext());
      }));
}

/// "cuda" or "cpu", if a mark of that compiler's is there.
static StringRef findPlatform(const HloModule &hlo) {
  if (hlo.attributes.get("frontend_attributes")
          .contains("fingerprint_before_lhs"))
    return "cuda";
  for (const HloComputation &computation : hlo.computations)
    for (const HloInstruction &instruction : computation.instructions) {
      StringRef config = instruction.attributes.get("backend_config");
      if (config.contains("operation_queue_id") ||
          instruction.attributes.get("kind") == "kInput")
        return "cuda";
      if (config.contains("outer_dimension_partitions"))
        return "cpu";
    }
  return "";
}

void Importer::describeModule() {
  module.setSymName(hlo.name);
  for (auto [from, to] : {std::pair("num_partitions", "mhlo.num_partitions"),
                          {"replica_count", "mhlo.num_replicas"}})
    if (StringRef text = hlo.attributes.get(from); !text.empty()) {
      int64_t count = Scanner(text).readInteger();
      if (count < 1 || count > INT32_MAX)
        throw HloError{text.begin(), "that is no count of devices"};
      module->setAttr(to, b.getI32IntegerAttr(static_cast<int32_t>(count)));
    }
  if (hlo.attributes.get("is_scheduled") != "true")
    return;
  SmallVector<StringRef> texts(kernelTexts.size());
  for (const auto &entry : kernelTexts)
    texts[entry.second] = entry.first();
  NamedAttrList fields;
  fields.set("kernels", b.getStrArrayAttr(texts));
  fields.set("untimed",
             b.getStrArrayAttr(llvm::to_vector_of<StringRef>(untimed)));
  // HLO has no place for these, so `mlir_prof` notes them here.
  Fields notes(hlo.attributes.get("frontend_attributes"));
  std::string platform = notes.getString("prof.platform");
  fields.set("platform",
             b.getStringAttr(platform.empty() ? findPlatform(hlo) : platform));
  if (StringRef bytes = notes.get("prof.peak_memory_bytes"); !bytes.empty())
    fields.set("peak_memory_bytes",
               b.getI64IntegerAttr(Scanner(bytes.trim('"')).readInteger()));
  module->setAttr(kScheduleAttr, fields.getDictionary(b.getContext()));
}

void Importer::importModule() {
  auto function =
      func::FuncOp::create(b, location, "main", b.getFunctionType({}, {}));
  importRegion(function.getBody(), *hlo.entry,
               hlo.attributes.get("is_scheduled") == "true");
  function.setType(
      b.getFunctionType(function.getBody().getArgumentTypes(),
                        function.front().back().getOperandTypes()));
  describeArguments(function);
  describeModule();
}

} // namespace mlir::prof::xla

namespace mlir::prof {

bool isHloText(StringRef text) {
  return xla::Scanner(text).peekWord() == "HloModule";
}

OwningOpRef<ModuleOp> importHlo(StringRef text, StringRef file,
                                MLIRContext *context) {
  context->loadDialect<func::FuncDialect>();
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(FileLineColLoc::get(context, file, 1, 1));
  try {
    xla::HloModule hlo(text);
    xla::Importer(hlo, file, *module).importModule();
  } catch (const xla::HloError &error) {
    size_t offset = error.position - text.data();
    throw Error("line " +
                std::to_string(text.substr(0, offset).count('\n') + 1) + ": " +
                error.message);
  }
  return module;
}

} // namespace mlir::prof
