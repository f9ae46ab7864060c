#include "prof/Worker/JobFile.h"

#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Json.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/TextInput.h"

#include <cstring>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>

using nlohmann::json;

namespace mlir::prof::worker {

static constexpr const char *kJobsFormat = "prof-jobs";

static std::string formatLine(const json &line) {
  return formatJsonLine(line) + "\n";
}

static void writeLine(std::ofstream &out, const json &line,
                      const std::string &path) {
  if (!(out << formatLine(line) << std::flush))
    throw Error("cannot write '" + path + "': " + std::strerror(errno));
}

static void readHeader(const json &line, JobFile &file) {
  if (!line.is_object() || line.value("format", "") != kJobsFormat)
    throw Error("this is not a job file; write one with job-file=");
  if (line.at("version") != JobFile::kVersion)
    throw Error("the job file has version " + line.at("version").dump() +
                ", and this worker reads version " +
                std::to_string(JobFile::kVersion) + "; upgrade the worker");
  line.at("kind").get_to(file.kind);
  readJson(line.at("computeCapability"), file.computeCapability);
  line.at("libraries").get_to(file.libraries);
}

JobFile JobFile::read(const std::string &path) {
  std::istringstream in(readTextFile(path, /*maxBytes=*/1 << 30));
  JobFile file;
  int number = 0;
  for (std::string text; std::getline(in, text);) {
    ++number;
    if (text.find_first_not_of(" \t\r") == std::string::npos)
      continue;
    try {
      json line = parseJson(text);
      if (file.kind.empty()) {
        readHeader(line, file);
        continue;
      }
      if (!line.is_object() || line["attempts"].empty())
        throw Error("this line is cut short or damaged");
      std::vector<Attempt> &entry = file.entries.emplace_back();
      for (const json &attempt : line["attempts"])
        entry.push_back({attempt.at("label"), attempt.at("job").get<Job>()});
    } catch (const std::exception &error) {
      throw Error(path + ":" + std::to_string(number) + ": " +
                  getMessage(error));
    }
  }
  if (file.kind.empty())
    throw Error("'" + path + "' is empty");
  return file;
}

void JobFile::write(const std::string &path) const {
  std::string text = formatLine({{"format", kJobsFormat},
                                 {"version", kVersion},
                                 {"kind", kind},
                                 {"computeCapability", computeCapability},
                                 {"libraries", libraries}});
  for (const std::vector<Attempt> &entry : entries) {
    json attempts = json::array();
    for (const Attempt &attempt : entry)
      attempts.push_back({{"label", attempt.label}, {"job", attempt.job}});
    text += formatLine({{"attempts", attempts}});
  }
  writeOutput(path, text);
}

void JobFile::keepShare(int rank, int count) {
  std::vector<std::vector<Attempt>> own;
  for (auto entry = static_cast<size_t>(rank); entry < entries.size();
       entry += count)
    own.push_back(std::move(entries[entry]));
  entries = std::move(own);
}

static bool usesLibraries(const Job &job) {
  for (const Kernel &kernel : job.kernels)
    for (const Stage &stage : kernel.stages)
      if (std::holds_alternative<GemmCall>(stage.call) ||
          std::holds_alternative<ConvCall>(stage.call))
        return true;
  return false;
}

/// A refusal moves on to generated code, and a lack of time or memory to a
/// smaller slice of the same code.
static std::pair<const Attempt *, JobResult>
runEntry(const std::vector<Attempt> &entry, Client &client) {
  const Attempt *current = &entry.front();
  JobResult result = client.run(current->job);
  for (const Attempt &next : std::span(entry).subspan(1)) {
    if (result.status == JobResult::Status::Ok ||
        result.status == JobResult::Status::Failed)
      break;
    if ((usesLibraries(next.job) != usesLibraries(current->job)) !=
        (result.status == JobResult::Status::Refused))
      continue;
    current = &next;
    result = client.run(next.job);
  }
  return {current, result};
}

/// An architecture's first word is its family. Kernels that were shaped for
/// another family would run, but at a speed that says nothing of the device.
static void checkArchitecture(const JobFile &jobs, const DeviceInfo &device) {
  auto found = jobs.libraries.find("target");
  const std::string &own = device.architecture;
  if (own.empty() || found == jobs.libraries.end() || found->second == own)
    return;
  std::string problem = "the jobs are for " + found->second +
                        "; write them again with gpu-arch=" + own;
  if (!found->second.starts_with(own.substr(0, own.find('-'))))
    throw Error(problem);
  std::cerr << "note: " << makePrintable(problem)
            << " for this device's own kernels\n";
}

int runJobFile(const JobFile &jobs, Client &client,
               const std::string &resultsPath) {
  DeviceInfo device = client.getDevice();
  if (device.kind != jobs.kind)
    throw Error("the jobs are for a " + jobs.kind +
                " device, and this worker runs on " + device.name);
  if (device.computeCapability < jobs.computeCapability)
    throw Error("the jobs need sm_" + std::to_string(jobs.computeCapability) +
                "; write them again with gpu-arch=sm_" +
                std::to_string(device.computeCapability));
  if (device.computeCapability > jobs.computeCapability)
    std::cerr << "note: the jobs are for sm_" << jobs.computeCapability
              << ", so fp8 matmuls and bf16 scatters may be slower "
                 "than with gpu-arch=sm_"
              << device.computeCapability << "\n";
  checkArchitecture(jobs, device);
  for (const auto &[name, version] : jobs.libraries)
    device.libraries[name] = version;
  std::ofstream out = startLog(resultsPath);
  writeLine(out,
            {{"format", "prof-results"},
             {"version", JobFile::kVersion},
             {"device", device}},
            resultsPath);

  std::vector<Kernel> kernels;
  for (const std::vector<Attempt> &entry : jobs.entries)
    kernels.insert(kernels.end(), entry[0].job.kernels.begin(),
                   entry[0].job.kernels.end());
  client.precompile(kernels);
  int failures = 0;
  for (const std::vector<Attempt> &entry : jobs.entries) {
    auto [attempt, result] = runEntry(entry, client);
    writeLine(out, {{"label", attempt->label}, {"result", result}},
              resultsPath);
    if (result.status == JobResult::Status::Ok)
      continue;
    ++failures;
    printWarning("entry " + std::to_string(&entry - jobs.entries.data() + 1) +
                 " got no time: " + result.message);
  }
  return failures;
}

} // namespace mlir::prof::worker
