#ifndef PROF_LIB_TRACE_READ_CHROMEEVENTS_H
#define PROF_LIB_TRACE_READ_CHROMEEVENTS_H

#include "Builder.h"

#include <simdjson.h>

namespace mlir::prof::trace {

/// Turns arrays of Chrome trace events into a timeline.
class ChromeEvents {
public:
  /// Adds the events of a JSON array. Returns false, having added none, if it
  /// is not valid.
  bool addArray(std::string &array);

  /// Pairs begin and end events, and names the lanes.
  void finish();

  TimelineBuilder builder;
  /// Objects that had a phase, whichever it was.
  int64_t seenEvents = 0;

private:
  struct Fields;
  bool readEvent(simdjson::ondemand::object object);
  bool readArguments(simdjson::ondemand::value value, Fields &fields);
  void add(Fields &fields);
  uint32_t getLane(std::string_view process, std::string_view thread);
  void pairEdges();
  void describeCut();

  simdjson::ondemand::parser parser;
  Interner laneNumbers;
  std::string laneKey;
  uint32_t lastLane = 0;
  std::map<std::string, std::string> processNames;
  std::map<uint32_t, std::string> threadNames;
  /// Begin and end events; true for a begin.
  std::vector<std::pair<Event, bool>> edges;
  int64_t withoutDuration = 0, withoutTime = 0;
  bool hasKinetoEvents = false;
};

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_CHROMEEVENTS_H
