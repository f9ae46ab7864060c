#include "prof/Worker/Fill.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace mlir::prof::worker {

static uint64_t encodeFloat(double value, const Fill &fill) {
  int exponent = 0;
  double fraction = std::frexp(std::abs(value), &exponent);
  int biased = exponent - 1 + fill.exponentBias;
  if (value == 0 || biased < 1)
    return 0;
  int signBit = 8 * fill.elementBytes - 1;
  biased = std::min(biased, (1 << (signBit - fill.mantissaBits)) - 2);
  auto mantissa =
      static_cast<uint64_t>(std::ldexp(2 * fraction - 1, fill.mantissaBits));
  return (static_cast<uint64_t>(value < 0) << signBit) |
         (static_cast<uint64_t>(biased) << fill.mantissaBits) | mantissa;
}

static void repeatPrefix(std::span<char> memory, size_t length) {
  constexpr size_t kCacheSizedBlock = 1 << 16;
  for (size_t done = length; done < memory.size();) {
    size_t count = std::min(length, memory.size() - done);
    std::memcpy(&memory[done], memory.data(), count);
    done += count;
    if (length < kCacheSizedBlock)
      length = done;
  }
}

void fillMemory(std::span<char> memory, const Fill &fill,
                std::string_view payload, uint64_t seed) {
  if (fill.kind == Fill::Kind::None || memory.empty())
    return;
  if (fill.kind == Fill::Kind::Data) {
    size_t offset = fill.offset, length = fill.length;
    if (length == 0 || length > memory.size() || offset > payload.size() ||
        length > payload.size() - offset)
      throw Error("a buffer's data lies outside the payload");
    std::memcpy(memory.data(), &payload[offset], length);
    return repeatPrefix(memory, length);
  }

  size_t width = fill.elementBytes;
  if (width == 0 || width > sizeof(uint64_t) || memory.size() < width)
    throw Error("a buffer has an invalid element size");
  size_t count = memory.size() / width;
  if (fill.kind != Fill::Kind::Index)
    count = std::min(count, kRandomBlockElements);
  std::mt19937_64 random(seed);
  std::normal_distribution<double> gaussian;
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = 1;
    if (fill.kind == Fill::Kind::Index)
      bits = random() % (static_cast<uint64_t>(fill.limit) + 1);
    else if (fill.kind == Fill::Kind::Gaussian)
      bits = encodeFloat(gaussian(random) * fill.scale, fill);
    else if (fill.kind == Fill::Kind::Positive)
      bits = encodeFloat((std::abs(gaussian(random)) + 0.5) * fill.scale, fill);
    std::memcpy(&memory[i * width], &bits, width);
  }
  repeatPrefix(memory, count * width);
}

std::vector<char> makeFillPeriod(const Job &job, size_t buffer,
                                 std::string_view payload) {
  const auto &[bytes, contents, cache, offset] = job.buffers[buffer];
  if (contents.kind == Fill::Kind::None || bytes == 0)
    return {};
  int64_t period = contents.kind == Fill::Kind::Data ? contents.length
                   : contents.kind == Fill::Kind::Index
                       ? bytes
                       : int64_t{kRandomBlockElements} * contents.elementBytes;
  std::vector<char> block(std::clamp<int64_t>(period, 1, bytes));
  fillMemory(block, contents, payload, getBufferSeed(job, buffer));
  return block;
}

} // namespace mlir::prof::worker
