#ifndef PROF_LIB_PROVIDERS_PROGRESSBAR_H
#define PROF_LIB_PROVIDERS_PROGRESSBAR_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::prof {

/// Shown only on a terminal. With `PROF_PROGRESS=lines`, it is a line for each
/// change instead, for a program that shows it in its own way.
class ProgressBar {
public:
  explicit ProgressBar(size_t total)
      : total(total),
        writesLines(llvm::sys::Process::GetEnv("PROF_PROGRESS") == "lines"),
        shown(!writesLines &&
              llvm::sys::Process::GetEnv("PROF_PROGRESS") != "off" &&
              llvm::sys::Process::StandardErrIsDisplayed()) {}
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar() { clear(); }

  void show(StringRef activity, size_t done) const {
    constexpr size_t kWidth = 30;
    size_t filled = done * kWidth / total;
    if (writesLines)
      llvm::errs() << "progress: " << activity << " kernels, " << done << " of "
                   << total << " done\n";
    if (shown)
      llvm::errs() << "\r\033[K" << activity << " [" << std::string(filled, '#')
                   << std::string(kWidth - filled, '.') << "] " << done << "/"
                   << total << " kernels";
  }
  void clear() const {
    if (shown)
      llvm::errs() << "\r\033[K";
  }

private:
  size_t total;
  bool writesLines, shown;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_PROGRESSBAR_H
