// For a GPU host that builds only the worker, and has no RE2.

#include "LogRun.h"

#include "prof/Support/Error.h"

namespace mlir::prof::comm {

std::vector<LogRun> readTextLog(const std::string &, const std::string &path,
                                const Warn &) {
  throw Error("'" + path +
              "' is not a sweep, and this prof-comm cannot read logs of "
              "nccl-tests; build it with RE2 (libre2-dev)");
}

} // namespace mlir::prof::comm
