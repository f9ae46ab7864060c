// A host with an LLVM of its own. It prints each op's cost, the step, and what
// the search chooses, for test_sealed_library.py.

#include "prof-c/Prof.h"

#include <stdio.h>
#include <stdlib.h>

// The other LLVM's headers need not be installed.
// NOLINTBEGIN(readability-identifier-naming)
void *LLVMContextCreate(void);
void LLVMContextDispose(void *context);
void LLVMParseCommandLineOptions(int count, const char *const *arguments,
                                 const char *overview);
// NOLINTEND(readability-identifier-naming)

static void printOutput(const char *data, size_t size, void *file) {
  fwrite(data, 1, size, file);
}

int main(int argc, char **argv) {
  // Two LLVMs that shared their options would have ended the process by now.
  const char *const flags[] = {"host", "-debug-pass=Disabled"};
  LLVMParseCommandLineOptions(2, flags, "");
  void *context = LLVMContextCreate();

  static char data[1 << 20];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file)
    return 2;
  size_t size = fread(data, 1, sizeof data, file);
  fclose(file);
  ProfCostModelOptions options = {.device = "h100", .cluster = "dgx-h100"};
  if (profModuleCreate(data, size / 2, options) ||
      profModuleGetNumOps(NULL) >= 0)
    return 3;
  ProfModule *module = profModuleCreate(data, size, options);
  if (!module) {
    fputs(profGetLastError(), stderr);
    return 1;
  }
  for (intptr_t op = 0; op < profModuleGetNumOps(module); ++op)
    printf("%s %.17g\n", profModuleGetOp(module, op).name,
           profModuleGetOpCost(module, op).timeUs);
  printf("step %.17g\n\n", profModuleEstimateStep(module, NULL).cost.timeUs);
  bool found = profModuleAutoShard(module, (ProfSearchOptions){.mesh = "x:4"},
                                   ProfFormatText, NULL, printOutput, stdout);
  profModuleDestroy(module);
  LLVMContextDispose(context);
  return found ? 0 : 1;
}
