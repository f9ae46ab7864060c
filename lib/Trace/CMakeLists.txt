add_prof_library(ProfTrace
  SOURCES Digest.cpp Intervals.cpp KernelKeys.cpp Operands.cpp Phases.cpp Places.cpp
          RuleSets.cpp Runs.cpp ScopePath.cpp ShapedCalls.cpp Sketch.cpp
          StepColumns.cpp Summary.cpp
          Timeline.cpp Verdicts.cpp
          Read/Builder.cpp Read/ChromeEvents.cpp Read/ChromeFile.cpp
          Read/Classify.cpp Read/CutFiles.cpp Read/Exported.cpp
          Read/GraphKernels.cpp Read/HloProto.cpp
          Read/Input.cpp Read/JsonRepair.cpp Read/Links.cpp Read/LostRecords.cpp
          Read/Names.cpp Read/Nsight.cpp Read/WarmUp.cpp
          Read/PyTorchLinks.cpp Read/Readers.cpp Read/Repeats.cpp Read/Steps.cpp
          Read/Splitting.cpp Read/XSpace.cpp Read/XlaLinks.cpp
          Views/Cells.cpp Views/Diff.cpp Views/Ops.cpp Views/Perfetto.cpp
          Views/Phases.cpp Views/Report.cpp Views/Steps.cpp
          Views/Collectives.cpp Views/CriticalPath.cpp Views/Replay.cpp
          Replay/Advice.cpp Replay/CriticalPath.cpp Replay/Exchanges.cpp
          Replay/Gloo.cpp Replay/Graph.cpp Replay/HostWaits.cpp Replay/Joining.cpp
          Replay/Labels.cpp Replay/Meetings.cpp Replay/OtherDevice.cpp
          Replay/Replay.cpp Replay/Stragglers.cpp Replay/StreamWaits.cpp
          Replay/Threads.cpp Replay/WhatIf.cpp Replay/Work.cpp
  LINK ProfComm ProfCost ProfSim ProfSupport)
target_link_libraries(ProfTrace PRIVATE simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB)
prof_link_re2(ProfTrace)
# libstdc++ 12's stable_sort calls a function that it marks as deprecated.
target_compile_options(ProfTrace PRIVATE -Wno-deprecated-declarations)

# The report's page is compiled in, so that the programs need no data files.
file(READ ${PROF_CHART_JS} library)
foreach(file page.html page.css elements.js charts.js table.js verdict.js steps.js
             timeline.js kernels.js memory.js plans.js graph.js page.js)
  string(MAKE_C_IDENTIFIER ${file} variable)
  file(READ Views/Report/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Views/Report/${file})
endforeach()
configure_file(Views/Report/ReportPage.inc.in ReportPage.inc @ONLY)
set_source_files_properties(Views/Report.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
