// How a tensor is laid out over devices. A mesh arranges the devices along
// named axes, and a sharding says which axes split each dimension: on the mesh
// (data=2, model=4), the sharding {{0}, {1}} leaves each device 4x4 of an 8x16
// tensor.

#ifndef PROF_SHARDING_SHARDING_H
#define PROF_SHARDING_SHARDING_H

#include "prof/Dialect/IR/Shapes.h"

#include "llvm/Support/Error.h"

namespace mlir::prof {

/// Positions in a mesh, the major one first.
using MeshAxes = SmallVector<int, 4>;

/// Devices in row-major order: the last axis joins neighbours.
struct Mesh {
  struct Axis {
    std::string name;
    int64_t size = 1;
    bool operator==(const Axis &) const = default;
  };
  static constexpr int64_t kMaxDevices = 1 << 20;

  /// Negative if it has no such axis.
  int find(StringRef name) const;
  int64_t getSize() const;
  int64_t getSize(ArrayRef<int> along) const;
  /// Why these are not distinct axes of a sound mesh; empty if they are.
  std::string findProblem(ArrayRef<int> along) const;
  /// The devices that differ only along those axes, in the axes' order.
  SmallVector<Shape, 0> getGroups(ArrayRef<int> along) const;
  /// Such as "data=2, model=4".
  std::string describe() const;

  bool operator==(const Mesh &) const = default;

  SmallVector<Axis, 4> axes;
};

/// What an sdy sharding leaves for a compiler to choose.
struct OpenDims {
  /// For each dimension, whether it may take more axes.
  SmallVector<bool> isOpen;
  /// The axes that none may take.
  MeshAxes replicated;
};

/// How a tensor lies on a mesh. It is replicated along the axes not named.
struct Sharding {
  /// From an `sdy.sharding` or, of a list of them, the one at `position`. The
  /// mesh's name is looked up from `near`. It needs no dialect.
  static llvm::Expected<Sharding> fromSdy(Attribute sharding, Operation *near,
                                          size_t position = 0,
                                          OpenDims *open = nullptr);
  /// From a `shard.sharding` op. The axes are named "0", "1" and so on.
  static llvm::Expected<Sharding> fromShard(Operation *op);

  ArrayRef<int> getAxes(size_t dim) const {
    return dim < dims.size() ? ArrayRef<int>(dims[dim]) : ArrayRef<int>();
  }

  /// One device's shape, or why this cannot shard a tensor of that shape.
  llvm::Expected<Shape> getLocalShape(ArrayRef<int64_t> shape) const;

  /// As sdy lists them, such as `[{"data"}, {}]`.
  std::string formatDims() const;

  Mesh mesh;
  /// The axes that split each dimension. Missing dimensions are whole.
  SmallVector<MeshAxes, 4> dims;
  /// The axes along which devices hold partial sums.
  MeshAxes partial;
};

/// From the text of an sdy mesh, such as `<["data"=2, "model"=4]>`.
llvm::Expected<Mesh> parseSdyMesh(StringRef text);

} // namespace mlir::prof

#endif // PROF_SHARDING_SHARDING_H
