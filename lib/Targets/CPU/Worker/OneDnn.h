#ifndef PROF_LIB_TARGETS_CPU_WORKER_ONEDNN_H
#define PROF_LIB_TARGETS_CPU_WORKER_ONEDNN_H

#include <oneapi/dnnl/dnnl.hpp>

namespace mlir::prof::worker {

inline const dnnl::engine &getEngine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// On the CPU, a stream runs each primitive before it returns.
inline const dnnl::stream &getStream() {
  thread_local const dnnl::stream stream(getEngine());
  return stream;
}

/// oneDNN 3 takes an operation's parts directly, and 2 in a structure of their
/// own. The result is empty if it has no kernel.
template <typename Primitive>
auto describe(const auto &...hint) {
  return [&](const auto &...parts) {
    constexpr bool kAllowEmpty = true;
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(
        getEngine(), parts..., hint..., dnnl::primitive_attr(), kAllowEmpty);
#else
    return typename Primitive::primitive_desc(
        typename Primitive::desc(parts...), getEngine(), hint..., kAllowEmpty);
#endif
  };
}

inline dnnl::memory wrap(const dnnl::memory::desc &layout, char *data) {
  return {layout, getEngine(), data};
}

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_ONEDNN_H
