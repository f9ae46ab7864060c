#include "prof/Worker/Channel.h"

#include "prof/Support/Json.h"
#include "prof/Worker/Protocol.h"

#include <cerrno>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utility>

using nlohmann::json;

namespace mlir::prof::worker {

void Channel::waitFor(int descriptor, short events) const {
  pollfd request{descriptor, events, 0};
  int milliseconds =
      timeoutSeconds > 0
          ? static_cast<int>(std::min(timeoutSeconds * 1000 + 1, 2e9))
          : -1;
  int ready = 0;
  do
    ready = poll(&request, 1, milliseconds);
  while (ready < 0 && errno == EINTR);
  if (ready == 0)
    throw ChannelTimeout("no answer");
}

void Channel::write(std::string_view bytes) {
  while (!bytes.empty()) {
    waitFor(output, POLLOUT);
    // A library must not raise SIGPIPE in its host when the worker dies.
    ssize_t count = timeoutSeconds > 0
                        ? ::send(output, bytes.data(), bytes.size(),
                                 MSG_NOSIGNAL | MSG_DONTWAIT)
                        : ::write(output, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR && errno != EAGAIN)
      throw ChannelClosed("connection closed");
  }
}

void Channel::readMore() {
  waitFor(input, POLLIN);
  std::array<char, 1 << 16> block;
  ssize_t count = read(input, block.data(), block.size());
  if (count > 0)
    pending.append(block.data(), count);
  else if (count == 0 || (errno != EINTR && errno != EAGAIN))
    throw ChannelClosed("connection closed");
}

std::string formatMessage(json message, size_t payloadBytes) {
  message["protocol"] = kProtocolVersion;
  message["payloadBytes"] = payloadBytes;
  return formatJsonLine(message) + "\n";
}

void Channel::send(json message, std::string_view payload) {
  write(formatMessage(std::move(message), payload.size()));
  write(payload);
}

json Channel::receive(std::string &payload) {
  constexpr size_t kMaxLineBytes = size_t{1} << 30;
  constexpr size_t kMaxStrayBytes = size_t{1} << 20;
  json message;
  size_t strayBytes = 0;
  while (!message.is_object() || !message.contains("protocol")) {
    size_t end = 0;
    for (size_t from = 0; (end = pending.find('\n', from)) == pending.npos;) {
      from = pending.size();
      if (from > (pending.starts_with('{') ? kMaxLineBytes : kMaxStrayBytes))
        throw Error("the output is not the worker protocol");
      readMore();
    }
    if (strayBytes > kMaxStrayBytes)
      throw Error("the output is not the worker protocol");
    message = parseJson(std::string_view(pending).substr(0, end));
    pending.erase(0, end + 1);
    strayBytes += end + 1;
  }
  if (message["protocol"] != kProtocolVersion)
    throw Error("the other side speaks protocol " + message["protocol"].dump() +
                ", not " + std::to_string(kProtocolVersion) +
                "; install the same release of prof on both");
  auto size = getInteger<size_t>(message.value("payloadBytes", json(0)));
  while (pending.size() < size)
    readMore();
  std::string rest = pending.substr(size);
  pending.resize(size);
  payload = std::exchange(pending, std::move(rest));
  return message;
}

} // namespace mlir::prof::worker
