// Built in place of Attention.cpp without the cuDNN frontend's headers.

#include "Libraries.h"

namespace mlir::prof::worker {

std::vector<Candidate> listCandidates(const AttentionCall &) {
  throw Error("prof-worker-cuda was built without fused attention; install the "
              "nvidia-cudnn-frontend package and build it again");
}

} // namespace mlir::prof::worker
