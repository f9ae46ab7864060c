#ifndef PROF_LIB_TRACE_READ_PROTOBUF_H
#define PROF_LIB_TRACE_READ_PROTOBUF_H

#include "prof/Support/Error.h"

#include <cstdint>
#include <string_view>

namespace mlir::prof::trace {

/// One field of a message. Methods of the wrong wire type give nothing.
struct ProtoField {
  uint32_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;
};

class MalformedProto : public Error {
public:
  MalformedProto() : Error("a protocol buffer is cut or damaged") {}
};

/// This and the functions below throw `MalformedProto`.
[[gnu::always_inline]] inline uint64_t takeVarint(std::string_view &bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80)
      return value;
  }
  throw MalformedProto();
}

inline std::string_view takeBytes(std::string_view &bytes, uint64_t count) {
  if (count > bytes.size())
    throw MalformedProto();
  std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

template <typename Visit>
void forEachProtoField(std::string_view message, Visit visit) {
  constexpr uint64_t kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5;
  while (!message.empty()) {
    uint64_t key = takeVarint(message), type = key & 7;
    ProtoField field{static_cast<uint32_t>(key >> 3)};
    if (field.number == 0)
      throw MalformedProto();
    if (type == kVarint)
      field.integer = takeVarint(message);
    else if (type == kBytes)
      field.bytes = takeBytes(message, takeVarint(message));
    else if (type == kFixed64 || type == kFixed32)
      takeBytes(message, type == kFixed64 ? 8 : 4);
    else
      throw MalformedProto();
    visit(field);
  }
}

/// Calls `visit` with the bytes of each field of that number.
template <typename Visit>
void forEachProtoField(std::string_view message, uint32_t number, Visit visit) {
  forEachProtoField(message, [&](const ProtoField &field) {
    if (field.number == number)
      visit(field.bytes);
  });
}

/// The last field of that number, or one with default values.
inline ProtoField getProtoField(std::string_view message, uint32_t number) {
  ProtoField found;
  forEachProtoField(message, [&](const ProtoField &field) {
    if (field.number == number)
      found = field;
  });
  return found;
}

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_PROTOBUF_H
