// The event loop. Work that is under way has a speed, which changes whenever a
// collective starts or ends beside it, or a message on its link does.

#include "Internals.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <map>
#include <queue>
#include <tuple>

namespace mlir::prof::sim {

namespace {

struct TaskRef {
  int part, task;
};

/// One task, or the tasks of one meeting.
struct Activity {
  std::vector<TaskRef> tasks;
  /// The members that are not ready yet.
  int missing = 1;
  int link = Task::kNone;
  /// At full speed, as of `sinceUs`.
  double leftUs = 0, sinceUs = 0;
  /// The time that a microsecond of it takes now.
  double stretch = 1;
  /// Counts the changes of its end, so that only the latest event is heeded.
  int version = 0;
};

struct Event {
  /// At one instant, ends come first, so that neighbours do not contend.
  bool operator>(const Event &other) const {
    return std::tuple(timeUs, isStart, activity) >
           std::tuple(other.timeUs, other.isStart, other.activity);
  }

  double timeUs;
  bool isStart;
  int activity, version;
};

struct RankState {
  struct Edge {
    int to, next;
    bool isOnStream;
  };
  struct Node {
    int pending = 1, firstEdge = Task::kNone, activity = Task::kNone;
    bool hasEnded = false;
  };

  void addEdge(int from, int to, bool isOnStream) {
    edges.push_back({to, nodes[from].firstEdge, isOnStream});
    nodes[from].firstEdge = static_cast<int>(edges.size()) - 1;
    ++nodes[to].pending;
  }

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  double hostUs = 0;
  /// How many tasks the host has queued.
  int queued = 0;
  int runningCollectives = 0;
  std::vector<int> contended;
};

class Player {
public:
  Player(const Context &context, std::span<Part> parts, bool isAlone)
      : context(context), job(context.job), parts(parts), isAlone(isAlone),
        states(parts.size()) {}

  void play();

private:
  const Task &get(TaskRef ref) const {
    return parts[ref.part].program->tasks[ref.task];
  }
  Schedule::Slot &getSlot(TaskRef ref) {
    return parts[ref.part].schedule.slots[ref.task];
  }
  void connect(int part);
  int join(TaskRef ref, std::map<int, size_t> &counts);
  void queueTasks(int part);
  void release(TaskRef ref, double timeUs);
  void start(int number);
  void end(int number);
  void chain(const Activity &activity);
  void contend(int number, int change);
  double getStretch(const Activity &activity) const;
  void repace(int number);
  std::string describe(TaskRef ref) const;
  void reportDeadlock() const;

  const Context &context;
  const Job &job;
  std::span<Part> parts;
  bool isAlone;
  std::vector<RankState> states;
  std::vector<Activity> activities;
  /// By group, in order.
  std::map<int, std::vector<int>> meetings;
  /// By link.
  std::map<int, std::vector<int>> messages;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events;
  double nowUs = 0;
};

} // namespace

std::string Player::describe(TaskRef ref) const {
  return (job.describe ? job.describe(get(ref))
                       : "task " + std::to_string(ref.task)) +
         " on rank " + std::to_string(parts[ref.part].schedule.rank);
}

static bool canMeet(TaskKind a, TaskKind b) {
  auto isEnd = [](TaskKind kind) {
    return kind == TaskKind::Send || kind == TaskKind::Receive;
  };
  return a == b || (isEnd(a) && isEnd(b));
}

/// Returns the task's activity. `counts` has its rank's meetings so far.
int Player::join(TaskRef ref, std::map<int, size_t> &counts) {
  const Task &task = get(ref);
  Activity own{{ref}};
  if (task.group != Task::kNone && task.communicates())
    own.link = job.groups[task.group].link;
  if (task.group != Task::kNone && !isAlone &&
      job.groups[task.group].ranks.size() > 1) {
    std::vector<int> &all = meetings[task.group];
    if (size_t place = counts[task.group]++; place < all.size()) {
      std::vector<TaskRef> &members = activities[all[place]].tasks;
      if (!canMeet(get(members[0]).kind, task.kind))
        throw Error(describe(members[0]) + " meets " + describe(ref) +
                    ", which is of another kind");
      members.push_back(ref);
      return all[place];
    }
    all.push_back(static_cast<int>(activities.size()));
    own.missing = static_cast<int>(job.groups[task.group].ranks.size());
  }
  activities.push_back(std::move(own));
  return static_cast<int>(activities.size()) - 1;
}

void Player::connect(int part) {
  RankState &state = states[part];
  const std::vector<Task> &tasks = parts[part].program->tasks;
  state.nodes.resize(tasks.size());
  state.hostUs = -parts[part].program->headStartUs;
  parts[part].schedule.slots.assign(tasks.size(), {});
  parts[part].chainsUs.assign(tasks.size(), 0);
  parts[part].chainedTo.assign(tasks.size(), {part, Task::kNone});
  std::map<int, size_t> counts;
  std::map<int, int> lastOnStream;
  for (int number = 0; number < std::ssize(tasks); ++number) {
    const Task &task = tasks[number];
    for (const std::vector<int> *earlier : {&task.after, &task.waits})
      for (int before : *earlier)
        state.addEdge(before, number, /*isOnStream=*/false);
    auto take = [&](int stream) {
      int &last = lastOnStream.try_emplace(stream, number).first->second;
      if (last != number)
        state.addEdge(std::exchange(last, number), number, /*isOnStream=*/true);
    };
    if (task.stream != Task::kNone)
      take(task.stream);
    for (int body : task.bodies)
      std::ranges::for_each(context.bodies[body].streams, take);
    getSlot({part, number}).startUs = task.gapUs;
    state.nodes[number].activity = join({part, number}, counts);
  }
}

/// The host runs ahead as far as the next task that blocks it.
void Player::queueTasks(int part) {
  RankState &state = states[part];
  while (state.queued < std::ssize(state.nodes)) {
    TaskRef ref{part, state.queued++};
    getSlot(ref).queuedUs = state.hostUs +=
        get(ref).launchUs * get(ref).launchRange.at(context.bound);
    release(ref, state.hostUs);
    if (get(ref).blocksHost)
      return;
  }
}

/// One of the things that the task waits for happens at this time.
void Player::release(TaskRef ref, double timeUs) {
  double &readyUs = getSlot(ref).startUs;
  readyUs = std::max(readyUs, timeUs);
  RankState::Node &node = states[ref.part].nodes[ref.task];
  if (--node.pending > 0)
    return;
  Activity &activity = activities[node.activity];
  activity.sinceUs = std::max(activity.sinceUs, readyUs);
  if (--activity.missing == 0)
    events.push({activity.sinceUs, /*isStart=*/true, node.activity, 0});
}

void Player::chain(const Activity &activity) {
  double longestUs = 0;
  Run::Step from{0, Task::kNone};
  for (TaskRef ref : activity.tasks)
    for (int before : get(ref).after)
      if (double chainUs = parts[ref.part].chainsUs[before];
          from.task == Task::kNone || chainUs > longestUs) {
        longestUs = chainUs;
        from = {ref.part, before};
      }
  for (TaskRef ref : activity.tasks) {
    Part &part = parts[ref.part];
    part.chainedTo[ref.task] = from;
    part.chainsUs[ref.task] =
        longestUs + context.getOwnTimeUs(get(ref), part.schedule.rank);
    for (int body : get(ref).bodies)
      part.chainsUs[ref.task] += context.bodies[body].criticalPathUs;
  }
}

double Player::getStretch(const Activity &activity) const {
  if (activity.link != Task::kNone) {
    double demand = 0;
    for (int other : messages.at(activity.link))
      demand += get(activities[other].tasks[0]).linkShare;
    return std::max(demand, 1.0);
  }
  bool isSlowed = std::ranges::any_of(activity.tasks, [&](TaskRef ref) {
    return get(ref).isContended && states[ref.part].runningCollectives > 0;
  });
  return isSlowed ? 1 + job.contention * job.contentionRange.at(context.bound)
                  : 1;
}

void Player::repace(int number) {
  Activity &activity = activities[number];
  double stretch = getStretch(activity);
  if (activity.version > 0 && stretch == activity.stretch)
    return;
  activity.leftUs = std::max(
      activity.leftUs - (nowUs - activity.sinceUs) / activity.stretch, 0.0);
  activity.sinceUs = nowUs;
  activity.stretch = stretch;
  events.push({nowUs + activity.leftUs * stretch, /*isStart=*/false, number,
               ++activity.version});
}

/// Adds the activity to those that are under way, or with -1 removes it.
void Player::contend(int number, int change) {
  auto update = [&](std::vector<int> &running) {
    if (change > 0)
      running.push_back(number);
    else
      std::erase(running, number);
  };
  auto repaceAll = [&](const std::vector<int> &running) {
    for (int other : running)
      repace(other);
  };
  const Activity &activity = activities[number];
  for (TaskRef ref : activity.tasks) {
    RankState &state = states[ref.part];
    if (get(ref).kind == TaskKind::Collective) {
      state.runningCollectives += change;
      repaceAll(state.contended);
    } else if (get(ref).isContended) {
      update(state.contended);
    }
  }
  if (activity.link != Task::kNone) {
    update(messages[activity.link]);
    repaceAll(messages[activity.link]);
  }
}

void Player::start(int number) {
  Activity &activity = activities[number];
  if (TaskKind kind = get(activity.tasks[0]).kind;
      (kind == TaskKind::Send || kind == TaskKind::Receive) &&
      activity.tasks.size() > 1 &&
      std::ranges::all_of(activity.tasks,
                          [&](TaskRef ref) { return get(ref).kind == kind; }))
    throw Error("the ranks deadlock: " + describe(activity.tasks[0]) + " and " +
                describe(activity.tasks[1]) +
                (kind == TaskKind::Send ? " both send" : " both receive"));
  for (TaskRef ref : activity.tasks) {
    int rank = parts[ref.part].schedule.rank;
    getSlot(ref).startUs = nowUs;
    activity.leftUs =
        std::max(activity.leftUs,
                 context.getOwnTimeUs(get(ref), rank) +
                     context.sumBodies(get(ref), rank, &Schedule::timeUs));
  }
  chain(activity);
  contend(number, 1);
  repace(number);
}

void Player::end(int number) {
  contend(number, -1);
  for (TaskRef ref : activities[number].tasks) {
    RankState &state = states[ref.part];
    getSlot(ref).endUs = nowUs;
    state.nodes[ref.task].hasEnded = true;
    for (int at = state.nodes[ref.task].firstEdge; at != Task::kNone;
         at = state.edges[at].next) {
      TaskRef next{ref.part, state.edges[at].to};
      release(next, nowUs + (state.edges[at].isOnStream ? get(next).gapUs : 0));
    }
    if (get(ref).blocksHost) {
      state.hostUs = nowUs;
      queueTasks(ref.part);
    }
  }
}

/// The first task that a rank has left needs nothing more of that rank, so it
/// is one that waits for another.
void Player::reportDeadlock() const {
  constexpr int kMostNamed = 8;
  std::string stuck;
  int count = 0;
  for (int part = 0; part < std::ssize(parts); ++part) {
    const std::vector<RankState::Node> &nodes = states[part].nodes;
    auto first = std::ranges::find(nodes, false, &RankState::Node::hasEnded);
    if (first == nodes.end() || ++count > kMostNamed)
      continue;
    TaskRef ref{part, static_cast<int>(first - nodes.begin())};
    stuck += count > 1 ? "; " : "";
    stuck += describe(ref);
    const Activity &meeting = activities[first->activity];
    auto late = std::ranges::find_if(meeting.tasks, [&](TaskRef other) {
      return states[other.part].nodes[other.task].pending > 0;
    });
    stuck += " waits for ";
    stuck += late != meeting.tasks.end() ? describe(*late)
                                         : "a peer that never takes part";
  }
  if (count > 0)
    throw Error("the ranks deadlock: " + stuck);
}

void Player::play() {
  size_t count = 0;
  for (const Part &part : parts)
    count += part.program->tasks.size();
  activities.reserve(count);
  for (int part = 0; part < std::ssize(parts); ++part)
    connect(part);
  for (int part = 0; part < std::ssize(parts); ++part)
    queueTasks(part);
  while (!events.empty()) {
    Event event = events.top();
    events.pop();
    if (event.version != activities[event.activity].version)
      continue;
    nowUs = event.timeUs;
    if (event.isStart)
      start(event.activity);
    else
      end(event.activity);
  }
  reportDeadlock();
}

void play(const Context &context, std::span<Part> parts, bool isAlone) {
  Player(context, parts, isAlone).play();
}

} // namespace mlir::prof::sim
