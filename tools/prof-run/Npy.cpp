#include "Npy.h"

#include "prof/Dialect/IR/Shapes.h"
#include "prof/Support/Error.h"
#include "prof/Support/FieldText.h"
#include "prof/Support/Files.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using llvm::formatv;

namespace mlir::prof {

static constexpr StringLiteral kMagic = "\x93NUMPY";

/// NumPy's code for a type, such as "f4".
static std::string getTypeCode(Type element) {
  char kind = element.isUnsignedInteger() ? 'u' : 'i';
  if (element.isInteger(1))
    kind = 'b';
  else if (isa<FloatType>(element))
    kind = isa<Float16Type, Float32Type, Float64Type>(element) ? 'f' : 'V';
  return kind + std::to_string(getElementBytes(element));
}

static std::string toRowMajor(StringRef data, ArrayRef<int64_t> shape,
                              int64_t width) {
  Shape rowStrides = getStrides(shape),
        columnStrides = getStrides(Shape(llvm::reverse(shape)));
  std::ranges::reverse(columnStrides);
  std::string reordered;
  for (int64_t i = 0; i < std::ssize(data) / width; ++i)
    reordered += data.substr(
        linearize(delinearize(i, rowStrides), columnStrides) * width, width);
  return reordered;
}

std::string readNpy(const std::string &path, RankedTensorType type) {
  protectInput(path);
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throw Error("cannot read '" + path + "': " + file.getError().message());
  StringRef rest = (*file)->getBuffer();
  if (!rest.consume_front(kMagic) || rest.size() < 6)
    throw Error("'" + path + "' is not a .npy file");
  bool isVersion1 = rest[0] == 1;
  size_t length = isVersion1 ? llvm::support::endian::read16le(rest.data() + 2)
                             : llvm::support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(isVersion1 ? 4 : 6);
  StringRef header = rest.take_front(length), data = rest.substr(length);
  auto after = [&](StringRef key) {
    return header.split(key).second.ltrim("': ");
  };
  StringRef code = after("descr").split('\'').first;
  StringRef sizes = after("shape").ltrim('(').split(')').first;

  std::string wanted = getTypeCode(type.getElementType());
  std::optional<std::vector<int64_t>> shape = parseIntegers(sizes);
  StringRef bare = code.ltrim("<>|=");
  if ((bare != wanted && !(wanted == "V1" && bare == "f1")) || !shape ||
      ArrayRef(*shape) != type.getShape())
    throw Error(
        formatv("'{0}' holds {1} of shape ({2}), but the argument is {3}", path,
                code, sizes, type));
  if (std::ssize(data) != getByteSize(type))
    throw Error(formatv("'{0}' has {1} bytes of data, not {2}", path,
                        data.size(), getByteSize(type)));

  int64_t width = getElementBytes(type.getElementType());
  std::string bytes = after("fortran_order").starts_with("True")
                          ? toRowMajor(data, *shape, width)
                          : data.str();
  if (code.starts_with(">"))
    for (auto element = bytes.begin(); element != bytes.end(); element += width)
      std::reverse(element, element + width);
  return bytes;
}

void writeNpy(const std::string &path, RankedTensorType type, StringRef data) {
  std::string header = "{'descr': '<" + getTypeCode(type.getElementType()) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : type.getShape())
    header += std::to_string(size) + ",";
  header += ")}";
  // The data starts at a multiple of 64 bytes.
  header.resize(llvm::alignTo(header.size() + 11, 64) - 11, ' ');
  size_t length = header.size() + 1;
  std::string content;
  llvm::raw_string_ostream(content)
      << kMagic << '\1' << '\0' << static_cast<char>(length)
      << static_cast<char>(length >> 8) << header << '\n'
      << data;
  writeOutput(path, content);
}

} // namespace mlir::prof
