#include "Parser.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Twine.h"

namespace mlir::prof::xla {

void HloInstruction::fail(const Twine &problem) const {
  throw HloError{name.begin(),
                 ("the " + opcode + " '" + name + "' " + problem).str()};
}

const HloComputation &HloInstruction::getCallee(StringRef attribute) const {
  for (auto [own, callee] : callees)
    if (own == attribute)
      return *callee;
  fail("needs " + attribute + "=");
}

std::string HloInstruction::getOpName() const {
  std::string path = Fields(attributes.get("metadata")).getString("op_name");
  return path.substr(0, path.find(';'));
}

std::string HloInstruction::getScheduledName() const {
  std::string own =
      Fields(attributes.get("metadata")).getString("scheduling_name");
  return own.empty() ? name.str() : own;
}

namespace {

class Parser {
public:
  Parser(StringRef text, HloModule &module)
      : scanner(text), module(module), counted(text.data()) {}

  void parse();

private:
  Fields readAttributes();
  bool readTables();
  void readComputation();
  void readInstruction(HloComputation &computation);
  void readOperands(HloComputation &computation, HloInstruction &instruction);
  void findCallees(HloInstruction &instruction) const;

  Scanner scanner;
  HloModule &module;
  llvm::StringMap<const HloComputation *> computations;
  /// Of the computation that is being read.
  DenseMap<StringRef, const HloInstruction *> instructions;
  /// How far the lines have been counted.
  const char *counted;
  unsigned line = 1;
};

} // namespace

Fields Parser::readAttributes() {
  Fields fields;
  while (scanner.accept(",")) {
    StringRef name = scanner.readWord();
    scanner.expect("=");
    StringRef value = scanner.readUntil(",\n");
    if (value.empty())
      scanner.fail("a value for " + name);
    // A mesh's devices follow a comma, but are a part of the groups.
    if (name == "device_ids" && !fields.all.empty()) {
      StringRef &groups = fields.all.back().second;
      groups = StringRef(groups.begin(), value.end() - groups.begin());
    } else {
      fields.all.emplace_back(name, value);
    }
  }
  return fields;
}

/// The numbered lists through which `stack_frame_id` gives a source line.
bool Parser::readTables() {
  std::map<StringRef, std::map<int64_t, StringRef>> tables;
  while (llvm::is_contained(
      {"FileNames", "FunctionNames", "FileLocations", "StackFrames"},
      scanner.peekWord())) {
    std::map<int64_t, StringRef> &rows = tables[scanner.readWord()];
    while (scanner.seesInteger()) {
      StringRef &row = rows[scanner.readInteger()];
      row = scanner.readUntil("\n");
    }
  }
  for (auto [id, frame] : tables["StackFrames"]) {
    Fields place(tables["FileLocations"]
                       [Fields(frame).getInteger("file_location_id", 0)]);
    if (StringRef file =
            tables["FileNames"][place.getInteger("file_name_id", 0)];
        !file.empty())
      module.frames[id] = {
          Scanner(file).readString(),
          static_cast<unsigned>(place.getInteger("line", 0)),
          static_cast<unsigned>(place.getInteger("column", 0))};
  }
  return !scanner.isAtEnd();
}

void Parser::readOperands(HloComputation &computation,
                          HloInstruction &instruction) {
  while (!scanner.sees(")")) {
    if (!instruction.operands.empty())
      scanner.expect(",");
    if (scanner.seesShape())
      scanner.readShape();
    StringRef name = scanner.readWord();
    if (!instruction.operands.emplace_back(instructions.lookup(name)))
      throw HloError{name.begin(),
                     ("'" + name + "' is not defined before its use").str()};
    // `%tuple#1` is short for a get-tuple-element.
    for (const HloInstruction *&operand = instruction.operands.back();
         scanner.accept("#");) {
      const char *digits = scanner.getPosition();
      auto index = static_cast<size_t>(scanner.readInteger());
      if (index >= operand->shape.parts.size())
        throw HloError{digits, ("'" + name + "' has no such element").str()};
      HloInstruction element{
          name, "get-tuple-element", operand->shape.parts[index], {operand}};
      element.attributes.all.emplace_back(
          "index", StringRef(digits, scanner.getPosition() - digits).trim());
      element.index = computation.instructions.size();
      element.line = line;
      operand = &computation.instructions.emplace_back(std::move(element));
    }
  }
}

void Parser::findCallees(HloInstruction &instruction) const {
  for (auto [attribute, value] : instruction.attributes.all) {
    if (!llvm::is_contained({"to_apply", "calls", "condition", "body", "select",
                             "scatter", "true_computation", "false_computation",
                             "branch_computations", "called_computations"},
                            attribute))
      continue;
    Scanner names(value);
    for (names.accept("{"); !names.isAtEnd() && !names.accept("}");
         names.accept(",")) {
      StringRef name = names.readWord();
      const HloComputation *callee = computations.lookup(name);
      if (!callee)
        instruction.fail("calls '" + name + "', which is not defined above it");
      instruction.callees.emplace_back(attribute, callee);
    }
  }
}

void Parser::readInstruction(HloComputation &computation) {
  HloInstruction draft;
  const char *start = scanner.getPosition();
  draft.line = line += std::count(counted, start, '\n');
  counted = start;
  bool isRoot = scanner.acceptWord("ROOT");
  if (scanner.peekWord().empty())
    scanner.fail("an instruction or '}'");
  draft.name = scanner.readWord();
  scanner.expect("=");
  draft.shape = scanner.readShape();
  draft.opcode = scanner.readWord();
  scanner.expect("(");
  if (draft.opcode == "constant" || draft.opcode == "parameter")
    draft.literal = scanner.readUntil("");
  else
    readOperands(computation, draft);
  scanner.expect(")");
  draft.index = computation.instructions.size();
  HloInstruction &instruction =
      computation.instructions.emplace_back(std::move(draft));
  instruction.attributes = readAttributes();
  findCallees(instruction);
  if (!instructions.try_emplace(instruction.name, &instruction).second)
    instruction.fail("has the name of an earlier instruction");
  if (isRoot && std::exchange(computation.root, &instruction))
    instruction.fail("is a second ROOT");
  if (instruction.opcode == "parameter")
    computation.parameters.push_back(&instruction);
}

static void sortParameters(HloComputation &computation) {
  std::vector<const HloInstruction *> sorted(computation.parameters.size());
  for (const HloInstruction *parameter : computation.parameters) {
    size_t number = 0;
    if (parameter->literal.getAsInteger(10, number) ||
        number >= sorted.size() || std::exchange(sorted[number], parameter))
      parameter->fail("needs a number of its own, below " +
                      Twine(sorted.size()));
  }
  computation.parameters = std::move(sorted);
}

void Parser::readComputation() {
  HloComputation &computation = module.computations.emplace_back();
  if (const char *start = scanner.getPosition();
      scanner.acceptWord("ENTRY") && std::exchange(module.entry, &computation))
    throw HloError{start, "the module has a second ENTRY"};
  computation.name = scanner.readWord();
  if (computation.name == "HloModule")
    throw HloError{computation.name.begin(),
                   "a second module starts here; give each its own file"};
  // The signature repeats what the instructions say.
  if (scanner.accept("(")) {
    scanner.readUntil("");
    scanner.expect(")");
    scanner.expect("->");
    scanner.readShape();
  }
  scanner.expect("{");
  instructions.shrink_and_clear();
  do
    readInstruction(computation);
  while (!scanner.accept("}"));
  readAttributes();
  if (!computation.root)
    computation.root = &computation.instructions.back();
  sortParameters(computation);
  if (!computations.try_emplace(computation.name, &computation).second)
    throw HloError{computation.name.begin(),
                   "an earlier computation has the same name"};
}

void Parser::parse() {
  scanner.expect("HloModule");
  module.name = scanner.readWord();
  module.attributes = readAttributes();
  // Some releases print the tables last.
  while (readTables())
    readComputation();
  // Otherwise a file that was cut short would pass for its last computation.
  if (!module.entry)
    scanner.fail("an ENTRY computation");
}

HloModule::HloModule(StringRef text) { Parser(text, *this).parse(); }

} // namespace mlir::prof::xla
