// One recorded ATen op, as the rules and PyTorch's worker see it.

#ifndef PROF_LIB_CONVERSION_ATEN_CALL_H
#define PROF_LIB_CONVERSION_ATEN_CALL_H

#include "prof/Dialect/IR/Shapes.h"

#include <nlohmann/json.hpp>

namespace mlir::prof::aten {

struct Tensor {
  /// None unless it is a memref of static sizes and strides.
  static std::optional<Tensor> of(Type type);

  int64_t getRank() const { return std::ssize(shape); }
  /// From the end, if negative. A dimension that it lacks has size 1.
  int64_t getSize(int64_t dim) const;
  int64_t getElements() const;
  /// What reading all of it moves. A broadcast element counts once.
  int64_t getBytes() const;
  /// Its dimensions of more than one element, from the smallest stride up, with
  /// broadcast ones last.
  Shape getOrder() const;
  /// How many elements lie side by side in memory.
  int64_t getRun() const;
  bool isDense() const { return getRun() == getElements(); }
  bool isChannelsLast() const;
  /// The same sizes, in order, in a temporary of its own.
  Tensor makeDense() const;

  /// As MLIR writes it.
  std::string type;
  int64_t elementBytes = 1;
  Shape shape, strides;
  /// From an address that vector loads can start at, in elements.
  int64_t offset = 0;
  /// Empty on the program's device, and otherwise "host" or "pinned".
  std::string place;

  /// The op's operand or result that it is, counting results after operands.
  /// None for a temporary.
  std::optional<unsigned> position;
  /// Neither holds of a tensor that only lends its shape.
  bool isRead = true, isWritten = false;
};

struct Call {
  /// Throws `Error` if the op is malformed.
  static Call read(Operation *op);

  /// Null if the argument is no tensor.
  const Tensor *find(const char *argument) const;
  /// Throws `Error` in that case.
  const Tensor &get(const char *argument) const;
  /// Those of a list, or the one that the argument is.
  SmallVector<const Tensor *> getList(const char *argument) const;
  /// A list of them, or one. Empty if the argument was not given.
  Shape getIntegers(const char *argument) const;
  double getNumber(const char *argument, double otherwise = 0) const;
  /// The first that it makes or writes. Throws `Error` if there is none.
  const Tensor &getOutput() const;
  /// Those on the device, each once, with the ones that it writes first.
  SmallVector<const Tensor *> getDeviceTensors() const;

  /// Adds an operand, and returns what stands for it among the arguments.
  std::string addOperand(Tensor tensor);
  void setUnread(const char *argument);

  /// For the worker.
  std::string format() const;
  /// Such as "aten.mm 8x4xf32, 4x2xf32 -> 8x2xf32".
  std::string summarize() const;

  /// Such as "aten.add_".
  std::string name;
  std::string overload = "default";
  /// By name. "%0" stands for the first operand.
  nlohmann::json arguments = nlohmann::json::object();
  std::vector<Tensor> operands;
  /// The new tensors among its results.
  std::vector<Tensor> results;
  bool allowsTf32 = false;
  /// The values of the arguments that decide its work, such as where each of a
  /// grouped matmul's groups ends. By name, where they are known.
  std::map<std::string, Shape> known;
};

/// Throws `Error` unless the attribute is absent, or a list of integers.
Shape readIntegers(Operation *op, StringRef name);

} // namespace mlir::prof::aten

#endif // PROF_LIB_CONVERSION_ATEN_CALL_H
