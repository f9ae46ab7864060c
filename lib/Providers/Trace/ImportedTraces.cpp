// A module is passed around, so it names its traces by relative paths and by
// hashes of their contents. Where a trace lies on this machine is kept in the
// cache folder, as a link named after that hash.

#include "prof/Providers/TracedCosts.h"

#include "prof/Analysis/Fingerprint.h"
#include "prof/Support/Files.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <filesystem>

namespace fs = std::filesystem;

namespace mlir::prof {

static constexpr std::array kPatternFields{
    std::pair("collective_kernels", &trace::ReadOptions::collectiveKernels),
    std::pair("input_events", &trace::ReadOptions::inputEvents),
    std::pair("step_marker", &trace::ReadOptions::stepMarker)};

/// Empty if it is no file that can be read again.
static std::string hashFile(const fs::path &path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored))
    return "";
  auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  return file ? formatHash(llvm::xxh3_64bits((*file)->getBuffer())) : "";
}

/// Ranks' files can be equal but for their names, so the name is part of the
/// link's.
static fs::path getLink(const fs::path &name, const std::string &hash) {
  std::string cache = getCacheFolder();
  return cache.empty()
             ? fs::path()
             : fs::path(cache) / "traces" /
                   formatHash(llvm::xxh3_64bits(hash + name.string()));
}

/// Returns the name for the module to hold.
static std::string remember(const std::string &file, const std::string &hash) {
  std::error_code error;
  fs::path path = fs::absolute(file, error).lexically_normal(),
           relative = path.lexically_proximate(fs::current_path(error));
  // The way to a file outside the working folder is no one else's business.
  fs::path name = *relative.begin() == ".." ? path.filename() : relative,
           link = getLink(name, hash);
  if (link.empty())
    return relative;
  fs::create_directories(link.parent_path(), error);
  fs::remove(link, error);
  fs::create_symlink(path, link, error);
  return fs::is_symlink(link, error) ? name : relative;
}

static std::string locate(const std::string &name, const std::string &hash) {
  std::error_code ignored;
  bool isThere = false;
  for (const fs::path &candidate :
       {fs::path(name), fs::read_symlink(getLink(name, hash), ignored)}) {
    if (!hash.empty() && hashFile(candidate) == hash)
      return candidate;
    isThere |= fs::exists(candidate, ignored);
  }
  throw Error("the trace '" + name + "' " +
              (isThere ? "has changed since it was imported" : "is not found") +
              "; run --import-trace again, or use the predicted step");
}

std::optional<ImportedTraces> ImportedTraces::find(ModuleOp module) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kTracesAttr);
  auto files = fields ? fields.getAs<ArrayAttr>("files") : ArrayAttr();
  if (!files)
    return std::nullopt;
  auto getText = [](ArrayAttr list, size_t position) {
    auto text = position < list.size() ? dyn_cast<StringAttr>(list[position])
                                       : StringAttr();
    return text ? text.str() : "";
  };
  auto hashes = fields.getAs<ArrayAttr>("hashes");
  if (!hashes)
    emitWarning(UnknownLoc::get(module.getContext()),
                "the module does not say what its traces held, so a change to "
                "them would not show; run --import-trace again");
  ImportedTraces traces;
  for (size_t i = 0; i < files.size(); ++i)
    traces.files.push_back(hashes
                               ? locate(getText(files, i), getText(hashes, i))
                               : getText(files, i));
  for (auto [name, field] : kPatternFields)
    if (auto pattern = fields.getAs<StringAttr>(name))
      traces.options.*field = pattern.str();
  traces.options.perDevice = fields.contains("per_device");
  return traces;
}

NamedAttrList
ImportedTraces::describe(MLIRContext *context,
                         const std::vector<trace::Run> &runs) const {
  Builder b(context);
  // A folder may gain other files later, so the traces in it are named.
  SetVector<StringRef> used;
  for (const trace::Run &run : runs)
    for (const trace::Digest &rank : run.ranks)
      used.insert(rank.origin.file);
  SmallVector<Attribute> names, hashes;
  for (StringRef file : used) {
    std::string hash = hashFile(file.str());
    names.push_back(b.getStringAttr(remember(file.str(), hash)));
    hashes.push_back(b.getStringAttr(hash));
  }
  NamedAttrList fields;
  fields.set("files", b.getArrayAttr(names));
  fields.set("hashes", b.getArrayAttr(hashes));
  const trace::Origin &origin = runs[0].ranks[0].origin;
  fields.set("hardware", b.getStringAttr(origin.hardware));
  if (!origin.deviceModel.empty())
    fields.set("model", b.getStringAttr(origin.deviceModel));
  for (auto [name, field] : kPatternFields)
    if (!(options.*field).empty())
      fields.set(name, b.getStringAttr(options.*field));
  if (options.perDevice)
    fields.set("per_device", b.getBoolAttr(true));
  return fields;
}

} // namespace mlir::prof
