// What kernels need to know of an OpenCL device. Its worker writes that as one
// word, which the code generator, job files and the database all take.

#ifndef PROF_LIB_TARGETS_OPENCL_ARCHITECTURE_H
#define PROF_LIB_TARGETS_OPENCL_ARCHITECTURE_H

#include "prof/Support/Error.h"

#include <cstdio>
#include <string>

namespace mlir::prof::opencl {

/// The defaults suit any GPU that has doubles and is in use today.
struct Architecture {
  /// Such as "gpu-units64-group256-local32-f64".
  std::string format() const {
    return (isCpu ? "cpu-units" : "gpu-units") + std::to_string(computeUnits) +
           "-group" + std::to_string(maxGroupSize) + "-local" +
           std::to_string(localKiB) + (hasDoubles ? "-f64" : "-f32");
  }

  /// Throws `Error` unless `format` could have written it.
  static Architecture parse(const std::string &text) {
    Architecture read{.isCpu = text.starts_with("cpu"),
                      .hasDoubles = text.ends_with("f64")};
    // Printing it again checks it.
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    std::sscanf(text.c_str(), "%*3c-units%6d-group%6d-local%6d",
                &read.computeUnits, &read.maxGroupSize, &read.localKiB);
    if (read.format() != text || read.computeUnits < 1)
      throw Error("the architecture '" + text + "' is not like " +
                  Architecture().format() +
                  "; `prof-worker-opencl --list` prints each device's");
    if (read.maxGroupSize < kLeastGroupSize || read.localKiB < kLeastLocalKiB)
      throw Error("the kernels need work-groups of " +
                  std::to_string(kLeastGroupSize) + " and " +
                  std::to_string(kLeastLocalKiB) +
                  " KiB of local memory, and the architecture is " + text);
    return read;
  }

  static constexpr int kLeastGroupSize = 64, kLeastLocalKiB = 16;

  bool isCpu = false;
  int computeUnits = 64;
  int maxGroupSize = 256;
  int localKiB = 32;
  bool hasDoubles = true;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_ARCHITECTURE_H
