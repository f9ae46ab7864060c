#include "prof/Worker/Client.h"

#include "prof/Support/Locale.h"
#include "prof/Worker/Channel.h"
#include "prof/Worker/Process.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace mlir::prof::worker {

struct Client::Connection {
  Connection(const std::string &command, double timeoutSeconds)
      : process(command),
        channel(process.getSocket(), process.getSocket(), timeoutSeconds),
        timeoutSeconds(timeoutSeconds) {}

  /// Says what the exception being handled means for the worker.
  std::string describeFault() const {
    try {
      throw;
    } catch (const ChannelClosed &) {
      return process.describeExit();
    } catch (const ChannelTimeout &) {
      PlainStream text;
      text << "hung: no answer in " << timeoutSeconds << " s (see timeout=)";
      return text.str();
    } catch (const std::exception &error) {
      return "sent a bad reply: " + getMessage(error);
    }
  }

  Process process;
  Channel channel;
  double timeoutSeconds;
};

Client::Client(std::string command, double timeoutSeconds)
    : command(std::move(command)), timeoutSeconds(timeoutSeconds) {}

Client::~Client() = default;

void Client::connect() {
  if (connection)
    return;
  auto fresh = std::make_unique<Connection>(command, timeoutSeconds);
  DeviceInfo greeting;
  std::string refusal;
  try {
    std::string payload;
    json message = fresh->channel.receive(payload);
    refusal = message.value("error", "");
    if (refusal.empty())
      message.at("device").get_to(greeting);
  } catch (const std::exception &) {
    throw Error("cannot start the worker `" + command + "`: it " +
                fresh->describeFault());
  }
  if (!refusal.empty())
    throw Error(refusal);
  if (device && (device->name != greeting.name ||
                 device->libraries != greeting.libraries))
    throw Error("the worker `" + command + "` restarted on " + greeting.name +
                ", which differs from where it began, " + device->name);
  if (!device)
    device = std::move(greeting);
  connection = std::move(fresh);
}

const DeviceInfo &Client::getDevice() {
  if (!device)
    connect();
  return *device;
}

JobResult Client::request(json message, std::string_view payload,
                          std::string *outputs) {
  connect();
  try {
    connection->channel.send(std::move(message), payload);
    std::string received;
    json reply;
    do
      reply = connection->channel.receive(received);
    while (reply.contains("heartbeat"));
    if (outputs)
      *outputs = std::move(received);
    auto result = reply.at("result").get<JobResult>();
    if (result.status == JobResult::Status::Fatal) {
      connection.reset();
      result.status = JobResult::Status::Failed;
    }
    return result;
  } catch (const std::exception &) {
    std::string fault = "the worker " + connection->describeFault();
    connection.reset();
    return {JobResult::Status::Failed, fault, {}};
  }
}

void Client::precompile(const std::vector<Kernel> &kernels) {
  request({{"compile", kernels}}, {}, nullptr);
}

JobResult Client::profile(const ModuleJob &job, std::string_view text,
                          std::string &trace) {
  JobResult result = request({{"module", job}}, text, &trace);
  if (result.status == JobResult::Status::Ok && result.timings.size() != 1)
    return {JobResult::Status::Failed, "the worker's reply holds no time", {}};
  return result;
}

JobResult Client::time(const CallJob &job) {
  JobResult result = request({{"call",
                               {{"text", job.call},
                                {"cache", job.cache},
                                {"samples", job.samples},
                                {"budgetSeconds", job.budgetSeconds},
                                {"seed", job.seed}}}},
                             {}, nullptr);
  if (result.status == JobResult::Status::Ok &&
      (result.timings.size() != 1 || result.timings[0].samples < 1 ||
       result.timings[0].medianUs < 0))
    return {JobResult::Status::Failed, "the worker's reply holds no time", {}};
  return result;
}

bool Client::leave(const std::string &label) {
  return request({{"leave", label}}, {}, nullptr).message == "first";
}

JobResult Client::run(const Job &job, std::string_view payload,
                      std::string *outputs) {
  JobResult result = request({{"job", job}}, payload, outputs);
  bool needsTiming = job.timing == Job::Timing::Isolated ||
                     job.timing == Job::Timing::WholeProgram;
  bool hasTiming = result.timings.size() == 1 &&
                   result.timings[0].samples > 0 &&
                   result.timings[0].medianUs >= 0;
  bool claimsTiming = result.status == JobResult::Status::Ok ||
                      result.status == JobResult::Status::OverBudget;
  if (needsTiming && claimsTiming && !hasTiming)
    return {JobResult::Status::Failed, "the worker's reply holds no time", {}};
  return result;
}

} // namespace mlir::prof::worker
