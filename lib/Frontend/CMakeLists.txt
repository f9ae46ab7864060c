add_prof_library(ProfFrontend MLIR
  SOURCES AttributePrinter.cpp Dialects.cpp Formats.cpp InputFile.cpp
          IrregularOps.cpp ParsedModule.cpp Pieces.cpp StablehloPieces.cpp
          Syntax.cpp TmTensorOps.cpp
          Hlo/Builders.cpp Hlo/Collectives.cpp Hlo/Computations.cpp
          Hlo/Constants.cpp Hlo/CustomCalls.cpp Hlo/Importer.cpp
          Hlo/Instructions.cpp Hlo/KernelText.cpp Hlo/LibraryCalls.cpp
          Hlo/Parser.cpp Hlo/Scanner.cpp Hlo/Schedule.cpp
  LINK ProfSupport)
prof_link_re2(ProfFrontend)
