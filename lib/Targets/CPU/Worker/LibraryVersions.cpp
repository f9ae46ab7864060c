#include "Libraries.h"
#include "OneDnn.h"

#include <cblas.h>
#include <cstdlib>
#include <link.h>
#include <string_view>

namespace mlir::prof::worker {

static std::vector<std::string> getLoadedFiles() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info *object, size_t, void *data) {
        if (std::string_view(object->dlpi_name).starts_with('/'))
          static_cast<decltype(files) *>(data)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

void describeLibraries(DeviceInfo &device) {
  auto hasIsa = [](dnnl::cpu_isa isa) {
    auto wanted = static_cast<unsigned>(isa);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) ==
           wanted;
  };
  // oneDNN emulates bf16 on any AVX-512 CPU, more slowly than f32. Tests use
  // that to reach the bf16 calls.
  device.nativeBf16 =
      hasIsa(dnnl::cpu_isa::avx512_core_bf16) ||
      (std::getenv("PROF_EMULATE_BF16") && hasIsa(dnnl::cpu_isa::avx512_core));

  const dnnl::version_t &version = *dnnl::version();
  device.libraries["onednn"] =
      std::to_string(version.major) + "." + std::to_string(version.minor) +
      "." + std::to_string(version.patch) + " isa " +
      std::to_string(static_cast<unsigned>(dnnl::get_effective_cpu_isa())) +
      (device.nativeBf16 ? " bf16" : "");
  device.libraries["openblas"] = openblas_get_config();
  device.files = getLoadedFiles();
}

} // namespace mlir::prof::worker
