// How the libraries that do not link MLIR fail.

#ifndef PROF_SUPPORT_ERROR_H
#define PROF_SUPPORT_ERROR_H

#include <stdexcept>
#include <string>

namespace mlir::prof {

/// A failure in a library that does not link MLIR; its text is for the user.
/// MLIR is built without exceptions, so catch it before control returns there.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The error's text, without the code that the JSON library puts before it.
inline std::string getMessage(const std::exception &error) {
  std::string text = error.what();
  if (text.starts_with("[json.exception."))
    text.erase(0, text.find("] ") + 2);
  return text;
}

} // namespace mlir::prof

#endif // PROF_SUPPORT_ERROR_H
