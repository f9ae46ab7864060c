// The parsing of options and the reporting of errors that all programs share.

#ifndef PROF_SUPPORT_COMMANDLINE_H
#define PROF_SUPPORT_COMMANDLINE_H

#include <CLI/CLI.hpp>
#include <functional>

namespace mlir::prof {

/// A program's command line. Of an option that is given twice, the last counts.
class CommandLine : public CLI::App {
public:
  CommandLine(std::string name, std::string description);

  /// Returns the exit status of `action`, or `errorStatus` after a message if
  /// the command line is bad or `action` throws.
  int run(int argc, const char *const *argv,
          const std::function<int()> &action);

  int errorStatus = 1;
};

/// Adds `-o`, which may also be written `-o=FILE`.
void addOutputOption(CLI::App &command, std::string &path, std::string help);

/// For an integer that may end in K, M or G, which are powers of 1024.
CLI::Validator isSizeFrom(int64_t least);

/// For a finite number. CLI11's own ranges let NaN through.
CLI::Validator isAtLeast(int least);

} // namespace mlir::prof

#endif // PROF_SUPPORT_COMMANDLINE_H
