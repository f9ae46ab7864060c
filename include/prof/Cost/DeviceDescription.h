// A device as data: its maker's figures, and models of its kernels that were
// fitted to measurements. The built-in ones are the files in
// share/prof/devices. See docs/devices.md.

#ifndef PROF_COST_DEVICEDESCRIPTION_H
#define PROF_COST_DEVICEDESCRIPTION_H

#include "prof/Cost/Ceilings.h"
#include "prof/Cost/FittedModel.h"

#include <memory>
#include <set>

namespace mlir::prof {

/// A time, and the range that a measurement is likely to fall in.
struct KernelEstimate {
  double timeUs = 0, lowUs = 0, highUs = 0;
  /// What it rests on, in a few words.
  std::string basis;
};

class DeviceDescription {
public:
  static constexpr int kFormatVersion = 1;
  using Pointer = std::shared_ptr<const DeviceDescription>;

  /// Whether `device=` means a description: a built-in name in any letter case,
  /// or a file that ends in ".json".
  static bool isNamedBy(const std::string &device);
  /// Null unless `isNamedBy`. Throws `Error` for a file that is not valid.
  static Pointer open(const std::string &device);
  /// The built-in one for a name such as "cuda-h100-80gb-hbm3". Null if there
  /// is none, or the name is that of another variant.
  static Pointer findAlike(const std::string &name);
  /// The same, for a device that also runs the kernels that were fitted.
  static Pointer findFor(const Environment &environment);
  /// As `findAlike`, for any variant.
  static Pointer findSameChip(const std::string &name);
  /// The models of PyTorch's kernels, which every GPU may borrow.
  static const DeviceDescription &getPyTorchKernels();
  /// Such as "a100, b200 and h100".
  static std::string listBuiltIn();

  /// Throws `Error`. `path` is for messages.
  static DeviceDescription parse(std::string_view text,
                                 const std::string &path);
  std::string format() const;

  /// Finds the relatives that `borrowsFrom` names. Throws `Error`.
  void findRelatives();

  /// `kernels` names a set of `getKernelSets`, or is empty for the default
  /// one. None if the kind has no model, or a rate that it needs is not known.
  std::optional<KernelEstimate> estimate(const KernelKey &key,
                                         std::string_view kernels = "") const;
  /// The libraries whose own kernels it or a relative has models of.
  std::set<std::string> getKernelSets() const;

  struct Match {
    /// Null if nobody has one.
    const FittedModel *model = nullptr;
    const DeviceDescription *owner = nullptr;
    bool isForOtherType = false;
  };
  /// Its own model of that name, or else a relative's.
  Match findModel(const ModelName &name) const;

  Environment getEnvironment() const;
  Ceilings getCeilings() const;

  std::string name, model;
  /// That of the target whose kernels it describes.
  std::string kind = "cuda";
  DeviceFigures figures;
  /// Built-in devices, the nearest first.
  std::vector<std::string> borrowsFrom;
  std::map<ModelName, FittedModel> models;

private:
  std::vector<const DeviceDescription *> relatives;
};

} // namespace mlir::prof

#endif // PROF_COST_DEVICEDESCRIPTION_H
