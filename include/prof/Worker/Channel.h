// Messages between a client and a worker, over a pair of pipes.

#ifndef PROF_WORKER_CHANNEL_H
#define PROF_WORKER_CHANNEL_H

#include "prof/Support/Error.h"

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace mlir::prof::worker {

class ChannelClosed : public Error {
public:
  using Error::Error;
};

class ChannelTimeout : public Error {
public:
  using Error::Error;
};

/// The line that goes before a payload of that size.
std::string formatMessage(nlohmann::json message, size_t payloadBytes);

/// Messages over a pair of file descriptors: a line of JSON, then the number
/// of raw bytes that its "payloadBytes" gives.
class Channel {
public:
  /// With a positive timeout, that much silence throws `ChannelTimeout`; the
  /// descriptors must then be a socket.
  Channel(int input, int output, double timeoutSeconds = 0)
      : input(input), output(output), timeoutSeconds(timeoutSeconds) {}

  void send(nlohmann::json message, std::string_view payload = {});

  /// Skips lines that are not messages, such as a login banner.
  nlohmann::json receive(std::string &payload);

private:
  void waitFor(int descriptor, short events) const;
  void write(std::string_view bytes);
  void readMore();

  int input, output;
  double timeoutSeconds;
  std::string pending;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_CHANNEL_H
