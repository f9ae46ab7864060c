#include "prof/Worker/Process.h"

#include "prof/Support/Error.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <mutex>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace mlir::prof::worker {

// A worker has its own process group, so that a hung one can be killed with
// its wrapper scripts. The terminal's signals then miss it, so they are
// forwarded while any worker lives.
static constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP};
static std::array<struct sigaction, kEndingSignals.size()> hostActions;
static std::array<std::atomic<pid_t>, 64> liveGroups;
static std::mutex liveGroupsMutex;
static int liveCount = 0;

static void endWorkersAndReraise(int signal) {
  for (const std::atomic<pid_t> &slot : liveGroups)
    if (pid_t group = slot.load()) {
      kill(-group, SIGKILL);
      waitpid(group, nullptr, 0);
    }
  for (size_t i = 0; i < kEndingSignals.size(); ++i)
    if (kEndingSignals[i] == signal)
      sigaction(signal, &hostActions[i], nullptr);
  raise(signal);
}

static void replaceLiveGroup(pid_t from, pid_t to) {
  std::scoped_lock lock(liveGroupsMutex);
  for (std::atomic<pid_t> &slot : liveGroups)
    if (slot == from) {
      slot = to;
      break;
    }
  bool first = to != 0 && liveCount++ == 0;
  bool last = to == 0 && --liveCount == 0;
  struct sigaction forward{};
  forward.sa_handler = endWorkersAndReraise;
  for (size_t i = 0; i < kEndingSignals.size(); ++i) {
    if (first)
      sigaction(kEndingSignals[i], nullptr, &hostActions[i]);
    if ((first || last) && hostActions[i].sa_handler != SIG_IGN)
      sigaction(kEndingSignals[i], first ? &forward : &hostActions[i], nullptr);
  }
}

Process::Process(const std::string &command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error(std::string("cannot create a socket: ") + strerror(errno));
  pid = fork();
  if (pid == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // A background group that touches the terminal would stop, and seem hung.
    std::signal(SIGTTOU, SIG_IGN);
    std::signal(SIGTTIN, SIG_IGN);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  }
  close(ends[1]);
  socket = ends[0];
  if (pid < 0) {
    close(socket);
    throw Error(std::string("cannot start a process: ") + strerror(errno));
  }
  setpgid(pid, pid);
  replaceLiveGroup(0, pid);
}

Process::~Process() {
  close(socket);
  kill(-pid, SIGKILL);
  replaceLiveGroup(pid, 0);
  waitpid(pid, nullptr, 0);
}

std::string Process::describeExit() const {
  siginfo_t info{};
  for (int attempt = 0; attempt < 200 && info.si_pid == 0; ++attempt) {
    waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (info.si_pid == 0)
    return "closed its output";
  int status = info.si_status;
  if (info.si_code == CLD_EXITED) {
    if (status == 127)
      return "was not found";
    // A shell reports its child's signal as 128 plus the number.
    if (status <= 128 || status >= 128 + NSIG)
      return "exited with status " + std::to_string(status);
    status -= 128;
  }
  if (status == SIGKILL)
    return "was killed, perhaps for lack of memory";
  return std::string("crashed (") + strsignal(status) + ")";
}

} // namespace mlir::prof::worker
