// The three ways to time a job on the CPU.

#ifndef PROF_LIB_TARGETS_CPU_WORKER_TIMERS_H
#define PROF_LIB_TARGETS_CPU_WORKER_TIMERS_H

#include "Program.h"

namespace mlir::prof::worker {

/// `spare` holds the copies of buffers that batching a short kernel needs.
JobResult timeIsolated(const Job &job, Program &program, Arena &spare,
                       const Heartbeat &heartbeat);

/// These two expect a program that has run once already.
JobResult timeEachLaunch(const Job &job, Program &program,
                         const Heartbeat &heartbeat);
JobResult timeWholeProgram(const Job &job, Program &program,
                           const Heartbeat &heartbeat);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_TIMERS_H
