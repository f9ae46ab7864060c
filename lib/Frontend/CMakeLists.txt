add_prof_library(ProfFrontend MLIR
  SOURCES AttributePrinter.cpp Dialects.cpp Formats.cpp InputFile.cpp
          IrregularOps.cpp ParsedModule.cpp Pieces.cpp StablehloPieces.cpp
          Syntax.cpp TmTensorOps.cpp
  LINK ProfSupport)
prof_link_re2(ProfFrontend)
