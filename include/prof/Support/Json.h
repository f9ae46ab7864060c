// Reading JSON with limits checked, and writing it whatever bytes a name holds.

#ifndef PROF_SUPPORT_JSON_H
#define PROF_SUPPORT_JSON_H

#include "prof/Support/Error.h"
#include "prof/Support/Nesting.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace mlir::prof {

/// Text that is no JSON gives a discarded value. Throws `Error` if it nests too
/// deeply.
inline nlohmann::json parseJson(std::string_view text) {
  checkNesting(text);
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
}

/// Bytes that are not UTF-8, as names from files may have, become U+FFFD.
template <typename Json>
std::string formatJsonLine(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The same, indented for people, and with a final line feed.
template <typename Json>
std::string formatJsonDocument(const Json &value) {
  return value.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// Throws `Error` where the library's own `get` would wrap or cut the number.
template <typename T, typename Json>
T getInteger(const Json &value) {
  auto narrow = [&](auto wide) {
    if (!std::in_range<T>(wide))
      throw Error(value.dump() + " is out of range");
    return static_cast<T>(wide);
  };
  if (value.is_number_unsigned())
    return narrow(value.template get<uint64_t>());
  if (value.is_number_integer())
    return narrow(value.template get<int64_t>());
  auto real = value.template get<double>();
  if (real != std::trunc(real) || std::abs(real) >= 0x1p63)
    throw Error(value.dump() + " is not a whole number in range");
  return narrow(static_cast<int64_t>(real));
}

/// The library's `get_to`, with integers checked.
template <typename T>
void readJson(const nlohmann::json &value, T &field) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>)
    field = getInteger<T>(value);
  else
    value.get_to(field);
}

template <typename T>
void readJson(const nlohmann::json &value, std::vector<T> &field) {
  field.clear();
  for (const auto &each : value.get_ref<const nlohmann::json::array_t &>())
    readJson(each, field.emplace_back());
}

} // namespace mlir::prof

#endif // PROF_SUPPORT_JSON_H
