// From a step's graph to the simulator's job, with its ranks and groups.

#ifndef PROF_LIB_ANALYSIS_STEP_STEPJOB_H
#define PROF_LIB_ANALYSIS_STEP_STEPJOB_H

#include "StepGraph.h"

namespace mlir::prof {

/// Gives `job` the step's programs, groups and ranks. It lists them in `step`
/// too, with the stages of a pipeline, and adds to `graph` what the new labels
/// stand for. Throws `Error` if the options do not fit the program.
void buildStepJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                  StepEstimate &step);

/// Gives any job its contention, and the names of its tasks. Throws `Error` if
/// a slow rank is not one of the step's.
void describeJob(const StepInputs &inputs, const StepGraph &graph,
                 sim::Job &job);

/// Lists a stage's distinct ranks in `step`, and returns their slowdowns.
std::vector<double> addDistinctRanks(const StepInputs &inputs, int stage,
                                     StepEstimate &step);

/// What the slow links of a stage's ranks make its messages take.
double getLinkSlowdown(const StepInputs &inputs, int stage);

/// Adds a group for each `StepGroup`, and returns the first. `ranks` are the
/// stage's.
int addStageGroups(const StepInputs &inputs, int stage,
                   const std::vector<int> &ranks, sim::Job &job);

/// Where a module sends on what it has received, its devices run one after
/// another and not in step. Then this gives each device of a chain its own rank
/// in place of the job's. Throws `Error`.
void separateRelays(const StepInputs &inputs, const StepGraph &graph,
                    sim::Job &job, StepEstimate &step);

/// How many of the graph's programs do that and are not `separateRelays`' own.
int64_t countOtherRelays(const StepInputs &inputs, const StepGraph &graph);

void buildPipelineJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                      StepEstimate &step);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_STEPJOB_H
