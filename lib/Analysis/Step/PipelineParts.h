// What a compiled step's pipeline and a recorded one's are both made of. Stage
// s runs on the devices from s times the module's own number of them.

#ifndef PROF_LIB_ANALYSIS_STEP_PIPELINEPARTS_H
#define PROF_LIB_ANALYSIS_STEP_PIPELINEPARTS_H

#include "StepGraph.h"

namespace mlir::prof {

struct PipelineParts {
  /// One buffer that stands for several.
  sim::Buffer bundle(std::vector<sim::Buffer> parts);
  /// A task that runs one of the job's programs.
  sim::Task call(int program, const std::string &name);
  /// Each device sends to the one in its place in the other stage.
  sim::Pipeline::Message makeMessage(std::vector<sim::Buffer> parts, int from,
                                     int to);

  const StepInputs &inputs;
  StepGraph &graph;
  StepEstimate &step;
};

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_PIPELINEPARTS_H
