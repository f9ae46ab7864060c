add_prof_library(ProfAnalysis MLIR
  SOURCES Attribution.cpp BufferPacking.cpp BufferPlan.cpp CallSiteContexts.cpp
          CostTable.cpp CostUpdate.cpp Fingerprint.cpp KernelTable.cpp
          ReadCosts.cpp Scopes.cpp StoredKernels.cpp SyntheticInputs.cpp
          WriteCosts.cpp
          Step/Chunks.cpp Step/Collectives.cpp Step/Cuts.cpp
          Step/EagerFlow.cpp Step/EagerJob.cpp Step/EagerLayers.cpp
          Step/EagerPipeline.cpp Step/GraphBuilder.cpp Step/Layers.cpp
          Step/PassPrograms.cpp Step/PeakMemory.cpp Step/Phases.cpp
          Step/PipelineJob.cpp Step/PipelineParts.cpp
          Step/PredictedTimeline.cpp Step/Relays.cpp
          Step/SpineLayers.cpp Step/StepEstimate.cpp Step/StepGraph.cpp Step/StepJob.cpp
          Step/StepOptions.cpp Step/StepParts.cpp Step/TaskCosts.cpp
          Step/XlaOrder.cpp
  LINK ProfConversion ProfSim ProfTrace ProfWorker)
