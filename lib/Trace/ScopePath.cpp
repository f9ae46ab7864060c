#include "prof/Trace/ScopePath.h"

#include "prof/Trace/Places.h"

#include <algorithm>
#include <array>
#include <set>

namespace mlir::prof::trace {

using Words = std::set<std::string_view>;

const char *getName(TrainingPass pass) {
  return std::array{"", "forward", "recompute",
                    "backward"}[static_cast<size_t>(pass)];
}

static std::vector<std::string> splitPath(std::string_view text) {
  Place place;
  place.addPath(text, /*hasDepths=*/false);
  std::vector<std::string> parts;
  parts.reserve(place.scopes.size());
  for (Place::Scope &scope : place.scopes)
    parts.push_back(std::move(scope.name));
  return parts;
}

/// Such as "btd,dk->btk" or "ij->ji", but not "encoder->decoder".
static bool isEinsum(std::string_view name) {
  size_t arrow = name.find("->");
  if (arrow == std::string_view::npos)
    return false;
  std::string_view inputs = name.substr(0, arrow);
  return inputs.find_first_of(",.") != std::string_view::npos ||
         (std::set(inputs.begin(), inputs.end()).size() == inputs.size() &&
          name.find_first_not_of(inputs, arrow + 2) == std::string_view::npos);
}

/// JAX jits much of its own library, which then looks like a user's function.
static bool isLibraryFunction(std::string_view name) {
  static const Words kFunctions{"main",
                                "argmax",
                                "argmin",
                                "argsort",
                                "celu",
                                "clip",
                                "cumprod",
                                "cumsum",
                                "diag",
                                "diagonal",
                                "dynamic_index_in_dim",
                                "dynamic_update_index_in_dim",
                                "elu",
                                "floor_divide",
                                "gelu",
                                "hard_sigmoid",
                                "hard_silu",
                                "hard_tanh",
                                "isinf",
                                "leaky_relu",
                                "log_sigmoid",
                                "log_softmax",
                                "logaddexp",
                                "mish",
                                "nan_to_num",
                                "norm",
                                "one_hot",
                                "outer",
                                "relu",
                                "relu6",
                                "remainder",
                                "round",
                                "searchsorted",
                                "selu",
                                "sigmoid",
                                "silu",
                                "softmax",
                                "softplus",
                                "sort",
                                "standardize",
                                "take_along_axis",
                                "threefry_2x32",
                                "trace",
                                "tril",
                                "triu"};
  return name.starts_with('_') || name.starts_with('<') ||
         kFunctions.contains(name);
}

namespace {

class ScopeReader {
public:
  /// Reads parts that are side by side, at the top or in one pair of brackets.
  void read(const std::vector<std::string> &parts, int depth);

  ScopePath path;

private:
  bool readTransform(std::string_view part, bool isOutermost, int depth);
  void addName(std::string name);
  void enter(TrainingPass pass);

  /// Whether the next name may start the path again, as it does inside a
  /// checkpoint's backward pass: "transpose(jvp(a))/b/jvp(a)/b/checkpoint".
  bool mayRestart = false;
};

} // namespace

void ScopeReader::enter(TrainingPass pass) {
  // What is recomputed is inside the backward pass, and that inside a jvp.
  if (path.pass != TrainingPass::Recompute &&
      (pass != TrainingPass::Forward || path.pass == TrainingPass::None))
    path.pass = pass;
}

void ScopeReader::addName(std::string name) {
  std::vector<std::string> &names = path.names;
  if (std::exchange(mayRestart, false))
    names.erase(std::ranges::find(names, name), names.end());
  // Flax names a module's methods "module.method".
  if (size_t dot = name.find('.');
      dot != std::string::npos && dot + 1 < name.size() &&
      !std::isdigit(static_cast<unsigned char>(name[dot + 1])) &&
      std::ranges::count(names, name.substr(0, dot)) > 0)
    name.erase(0, dot + 1);
  constexpr size_t kDeepest = 32;
  if (names.size() < kDeepest)
    names.push_back(std::move(name));
}

bool ScopeReader::readTransform(std::string_view part, bool isOutermost,
                                int depth) {
  static const Words kTransforms{"jvp", "transpose", "vmap", "remat"},
      kCalls{"jit", "pjit", "pmap", "xla_pmap", "shmap", "shard_map"};
  constexpr int kMostBrackets = 16;
  size_t open = part.find('(');
  if (open == std::string_view::npos || !part.ends_with(')') ||
      depth >= kMostBrackets)
    return false;
  std::string_view transform = part.substr(0, open),
                   inner = part.substr(open + 1, part.size() - open - 2);
  bool isCall = kCalls.contains(transform);
  if (!isCall && !kTransforms.contains(transform))
    return false;
  if (isCall && (isOutermost || isLibraryFunction(inner)))
    return true;
  if (transform == "jvp" || transform == "transpose") {
    enter(transform == "jvp" ? TrainingPass::Forward : TrainingPass::Backward);
    mayRestart = path.pass != TrainingPass::Forward;
  }
  read(splitPath(inner), depth + 1);
  mayRestart = false;
  return true;
}

void ScopeReader::read(const std::vector<std::string> &parts, int depth) {
  static const Words kPlumbing{"checkpoint",
                               "closed_call",
                               "core_call",
                               "custom_jvp_call",
                               "custom_vjp_call",
                               "custom_vjp_call_jaxpr",
                               "eval_jaxpr",
                               "jit",
                               "pjit",
                               "remat",
                               "remat2",
                               "shard_map",
                               "while"};
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string &part = parts[i];
    bool isFirst = i == 0 && depth == 0;
    std::string_view before = i > 0 ? std::string_view(parts[i - 1]) : "",
                     after = i + 1 < parts.size()
                                 ? std::string_view(parts[i + 1])
                                 : "";
    if (isFirst && part == "forward") {
      enter(TrainingPass::Forward);
    } else if (isFirst && (part == "backward" || part == "gradient_tape" ||
                           part == "gradients")) {
      enter(TrainingPass::Backward);
    } else if (part == "rematted_computation" ||
               (i == 1 && before == "backward" && part == "recompute")) {
      enter(TrainingPass::Recompute);
    } else if (part == "cond" && after.starts_with("branch_")) {
      ++i;
    } else if (!kPlumbing.contains(part) && !isEinsum(part) &&
               !(before == "while" && (part == "body" || part == "cond")) &&
               !readTransform(part, isFirst, depth)) {
      addName(part);
    }
  }
}

ScopePath ScopePath::parse(std::string_view scope) {
  // XLA joins the paths of ops that it merges.
  if (size_t joint = scope.find(';');
      joint != std::string_view::npos && scope.find('/') < joint &&
      scope.find('/', joint) != std::string_view::npos)
    scope = scope.substr(0, joint);
  std::vector<std::string> parts = splitPath(scope);
  ScopeReader reader;
  reader.path.isBare = parts.size() == 1;
  // A call's own name says what it calls, and so is no op.
  if (!parts.empty() && !(parts.size() > 1 && parts.back().ends_with(')'))) {
    reader.path.op = std::move(parts.back());
    parts.pop_back();
  }
  reader.read(parts, 0);
  return std::move(reader.path);
}

std::string ScopePath::format() const {
  std::string text;
  for (const std::string &name : names)
    text += name + "/";
  return op.empty() && !text.empty() ? text.substr(0, text.size() - 1)
                                     : text + op;
}

} // namespace mlir::prof::trace
