#ifndef PROF_LIB_TRACE_READ_NAMES_H
#define PROF_LIB_TRACE_READ_NAMES_H

// What the names of events say about them.

#include "prof/Trace/Timeline.h"

namespace mlir::prof::trace {

/// `ToHost`, `ToDevice` or `OnDevice`, if the name is a copy's.
std::optional<Activity> getCopyDirection(std::string_view name);

bool isCollectiveKernel(std::string_view name);

/// For a call of CUDA's or HIP's.
bool launchesKernel(std::string_view name);
/// For an HLO instruction's category, opcode or name.
bool isHloCollective(std::string_view text);
/// For one of XLA's kernels on a CPU.
inline bool isHostCollective(const Op &op) {
  return isHloCollective(op.hloCategory.empty() ? op.name : op.hloCategory);
}
bool isHloContainer(std::string_view text);

/// For a framework's own events.
bool waitsForInput(std::string_view name);
/// For what users call their annotations and functions.
bool soundsLikeInput(std::string_view name);
bool compiles(std::string_view name);

/// The same text for a module, its runs and the host's calls of it.
std::string getModuleKey(std::string_view name);

/// Whether a host event of PyTorch's stands for a collective.
bool namesCollective(std::string_view name);

/// Whether Kineto's Python frame is of a file outside PyTorch.
bool isUsersFrame(std::string_view name);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_NAMES_H
