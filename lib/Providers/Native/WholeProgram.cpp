#include "prof/Providers/Native/WholeProgram.h"

#include "prof/Analysis/Fingerprint.h"
#include "prof/Analysis/SyntheticInputs.h"
#include "prof/Codegen/Codegen.h"
#include "prof/Codegen/TargetBackend.h"
#include "prof/Support/Error.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::prof {

using worker::Step;

static void forEachStep(std::vector<Step> &steps,
                        function_ref<void(Step &)> callback) {
  for (Step &step : steps) {
    callback(step);
    for (std::vector<Step> &body : step.bodies)
      forEachStep(body, callback);
  }
}

/// The constant's bytes, or one element's for a splat; none if it is elided.
static std::optional<std::string> getData(ElementsAttr value) {
  ArrayRef<char> raw;
  if (auto dense = dyn_cast<DenseElementsAttr>(value)) {
    if (dense.getElementType().isInteger(1))
      return std::string(dense.value_begin<bool>(), dense.value_end<bool>());
    raw = dense.getRawData();
  } else if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    raw = resource.getData();
    if (std::ssize(raw) != getByteSize(value.getType()))
      return std::nullopt;
  } else {
    return std::nullopt;
  }
  return std::string(raw.begin(), raw.end());
}

WholeProgram::WholeProgram(Block &body, const BufferPlan &plan,
                           const Target &target, bool useLibraries,
                           KernelInputs contents)
    : target(target), contents(contents) {
  SyntheticInputs inputs(body.getParentOp());
  for (auto [position, buffer] : llvm::enumerate(plan.buffers)) {
    job.buffers.push_back({buffer.bytes, buffer.contents
                                             ? inputs.getFill(buffer.contents)
                                             : worker::Fill()});
    auto constant = buffer.contents
                        ? buffer.contents.getDefiningOp<ConstantOp>()
                        : ConstantOp();
    if (!constant)
      continue;
    if (std::optional<std::string> data = getData(constant.getValue()))
      setContents(static_cast<int>(position), *data);
    else
      ++elidedConstants;
  }

  // A GPU tunes its kernels on the filled buffers, and a loop's condition must
  // see the same data in each run.
  bool reusesDonated =
      !target.isGpu() && !body.walk([](WhileOp loop) {
                                return loop.getTripCount()
                                           ? WalkResult::advance()
                                           : WalkResult::interrupt();
                              })
                              .wasInterrupted();
  for (auto [buffer, offset] :
       llvm::zip(job.buffers,
                 plan.pack(target.backend->getScale(target).bufferAlignment,
                           reusesDonated)))
    buffer.offset = offset;

  Fingerprinter fingerprints;
  llvm::StringMap<int> numbers;
  job.steps = plan.steps;
  forEachStep(job.steps, [&](Step &step) {
    if (step.kind != Step::Kind::Launch)
      return;
    Operation *kernel = plan.launches[step.kernel].kernel;
    auto [entry, isNew] =
        numbers.try_emplace(fingerprints.get(kernel), sources.size());
    if (isNew)
      sources.push_back(kernel);
    kernelOfLaunch.push_back(step.kernel = entry->second);
  });
  job.kernels.resize(sources.size());
  computeTypes.resize(sources.size());
  for (int kernel = 0; kernel < std::ssize(sources); ++kernel)
    generate(kernel, useLibraries);
}

void WholeProgram::generate(int kernel, bool useLibraries) {
  llvm::Expected<GeneratedKernel> code =
      generateKernel(sources[kernel], {target, 1, useLibraries, contents});
  if (!code)
    throw Error(summarizeKernel(sources[kernel]) + ": " +
                llvm::toString(code.takeError()));
  computeTypes[kernel] = code->computeType;
  job.kernels[kernel] = std::move(code->kernel);
}

worker::JobResult WholeProgram::run(worker::Client &client,
                                    Diagnostics &diagnostics,
                                    std::string *outputs) {
  worker::JobResult result = client.run(job, payload, outputs);
  if (result.status != worker::JobResult::Status::Refused)
    return result;
  for (int kernel : result.refusedKernels)
    if (kernel >= 0 && kernel < std::ssize(sources)) {
      diagnostics.note("the library refuses " +
                       summarizeKernel(sources[kernel]) +
                       ", so it runs as generated code");
      generate(kernel, /*useLibraries=*/false);
      refused.insert(kernel);
    }
  return client.run(job, payload, outputs);
}

void WholeProgram::setContents(int buffer, StringRef bytes) {
  worker::Fill &fill = job.buffers[buffer].fill = {worker::Fill::Kind::Data};
  fill.offset = std::ssize(payload);
  fill.length = std::ssize(bytes);
  payload += bytes;
}

void WholeProgram::forEachLoop(function_ref<void(Step &)> callback) {
  forEachStep(job.steps, [&](Step &step) {
    if (step.kind == Step::Kind::While)
      callback(step);
  });
}

} // namespace mlir::prof
