// Descriptions are compiled in, so that a host that links prof needs no data
// files. See `prof_embed_descriptions` in CMake.

#ifndef PROF_SUPPORT_BUILTINFILE_H
#define PROF_SUPPORT_BUILTINFILE_H

#include <string_view>

namespace mlir::prof {

struct BuiltInFile {
  std::string_view name, text;
};

} // namespace mlir::prof

#endif // PROF_SUPPORT_BUILTINFILE_H
