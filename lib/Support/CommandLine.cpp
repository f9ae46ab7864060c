#include "prof/Support/CommandLine.h"

#include "prof/Support/Terminal.h"
#include "prof/Support/Version.h"

namespace mlir::prof {

CommandLine::CommandLine(std::string name, std::string description)
    : CLI::App(std::move(description), std::move(name)) {
  option_defaults()->take_last();
  set_version_flag("--version", get_name() + " (prof) " + getVersion());
}

int CommandLine::run(int argc, const char *const *argv,
                     const std::function<int()> &action) {
  try {
    parse(argc, argv);
    return action();
  } catch (const CLI::Success &request) {
    return exit(request);
  } catch (const CLI::ParseError &error) {
    printError(error.what() + std::string("; see --help"));
  } catch (const std::exception &error) {
    printError(error.what());
  }
  return errorStatus;
}

void addOutputOption(CLI::App &command, std::string &path, std::string help) {
  command.add_option("-o", path, std::move(help))
      ->type_name("FILE")
      ->transform([](std::string given) {
        return given.substr(given.starts_with('='));
      });
}

CLI::Validator isAtLeast(int least) {
  return {[least](const std::string &text) {
            double value = 0;
            return CLI::detail::lexical_cast(text, value) &&
                           std::isfinite(value) && value >= least
                       ? ""
                       : "it takes a number from " + std::to_string(least) +
                             ", not '" + text + "'";
          },
          ""};
}

CLI::Validator isSizeFrom(int64_t least) {
  return {[least](std::string &text) {
            std::string given = text;
            int64_t bytes = 0;
            try {
              if (!text.starts_with('-') &&
                  CLI::AsSizeValue(/*kb_is_1000=*/false)(text).empty() &&
                  CLI::detail::lexical_cast(text, bytes) && bytes >= least &&
                  bytes < INT64_MAX)
                return std::string();
            } catch (const CLI::ValidationError &) {
              text = given;
            }
            return "it takes a size from " + std::to_string(least) +
                   ", such as 64M, not '" + given + "'";
          },
          ""};
}

} // namespace mlir::prof
