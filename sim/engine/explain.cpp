#include "sim/engine/explain.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/base/units.h"
#include "sim/engine/rank_time.h"

namespace meshwright::engine {
namespace {

constexpr std::string_view kLaunch = "launch";
constexpr std::string_view kLateStart = "late start";
constexpr std::string_view kLatency = "latency";
constexpr std::string_view kOwnRate = "the algorithm's own rate";

template <typename Item, typename Key>
void sort_descending(std::vector<Item>& items, Key key) {
  std::stable_sort(items.begin(), items.end(), [&](const Item& a, const Item& b) { return key(a) > key(b); });
}

class Explainer {
 public:
  explicit Explainer(const Finished& run) : run_(run), row_of_route_(2 * run.system.routes.size()) {}

  Explanation run() {
    for (TaskId id = 0; id < std::ssize(run_.places); ++id) count_communication(id);
    follow_critical_path();
    for (const Row& row : rows_) out_.communications.push_back(describe(row));
    sort_descending(out_.communications, [](const auto& row) { return std::pair(row.critical_s, row.total_s); });
    list_links();
    out_.bottleneck = bottleneck();
    return std::move(out_);
  }

 private:
  struct Limit {
    std::string_view kind;
    std::int32_t link = kNone;
    bool contended = false;
  };
  struct Row {
    Explanation::Communication totals;
    TaskId longest = kNone;
  };
  /// The row that a route's last op went to, which spares most ops the search for theirs.
  struct Hint {
    const Step* step = nullptr;
    std::int32_t link = kNone;
    std::size_t row = 0;
  };

  LinkId fabric_link(std::int32_t link) const { return run_.wiring.links[run_.folding.links.first[link]]; }

  Limit limit_of(TaskId id) const {
    const Cause& cause = run_.record.causes[id];
    const Route& route = run_.system.routes[cause.route];
    const Ticks flowing = run_.tasks.tasks[id].end - cause.met - route.latency;
    if (route.delayed || flowing <= route.latency) return {kLatency};
    // Less than a twentieth lost to other traffic is not worth naming.
    const bool contended = cause.contended_link != kNone && flowing - route.alone > route.alone / 20;
    const std::int32_t link = contended ? cause.contended_link : route.tightest_link;
    if (link == kNone) return {kOwnRate};
    return {run_.fabric.link_kind(fabric_link(link)), link, contended};
  }

  Row& row_of(TaskId id) {
    const Step* step = run_.tasks.tasks[id].step;
    const RouteId route = run_.record.causes[id].route;
    const Limit limit = limit_of(id);
    Hint& hint = row_of_route_[2 * route + (limit.contended ? 1 : 0)];
    if (hint.step == step && hint.link == limit.link) return rows_[hint.row];
    const std::string_view group = part_of(run_.plan, *step->op);
    const std::string_view op = std::holds_alternative<Exchange>(step->op->action) ? "send_recv" : kind_of(*step->op);
    const std::string_view algorithm = run_.system.routes[route].algorithm;
    const auto [entry, added] =
        row_numbers_.try_emplace({group, op, algorithm, limit.kind, limit.contended}, rows_.size());
    if (added) rows_.push_back({{std::string(group), std::string(op), std::string(algorithm)}, id});
    hint = {step, limit.link, entry->second};
    return rows_[hint.row];
  }

  void count_communication(TaskId id) {
    const Cause& cause = run_.record.causes[id];
    if (cause.route == kNone) return;
    Row& row = row_of(id);
    const double seconds = to_seconds(run_.tasks.tasks[id].end - cause.met);
    const std::int32_t copies = run_.steady.copies(run_.tasks.tasks[id].end);
    row.totals.count += copies;
    row.totals.total_s += copies * seconds;
    if (seconds > row.totals.longest_s) std::tie(row.totals.longest_s, row.longest) = std::pair(seconds, id);
  }

  Explanation::Communication describe(const Row& row) const {
    Explanation::Communication communication = row.totals;
    const Limit limit = limit_of(row.longest);
    communication.limit = limit.link != kNone ? run_.fabric.link_name(fabric_link(limit.link)) : limit.kind;
    communication.contended = limit.contended;
    const Route& route = run_.system.routes[run_.record.causes[row.longest].route];
    communication.bytes = run_.outlines.messages[route.message].bytes;
    return communication;
  }

  void follow_critical_path() {
    const std::vector<Task>& tasks = run_.tasks.tasks;
    TaskId id = static_cast<TaskId>(run_.places.size()) - 1;
    const SteadyState& steady = run_.steady;
    while (id != kNone && steady.stretched(tasks[id].end) != run_.step) --id;
    std::int32_t copy = steady.extra;
    std::map<std::string_view, Ticks> parts;
    Ticks reached = run_.step;
    while (id != kNone) {
      // Before the start of one period lies the end of another.
      if (copy > 0 && tasks[id].end <= steady.from) {
        id += static_cast<TaskId>(steady.size_of(run_.places[id].rank_class).tasks);
        --copy;
      }
      const Cause& cause = run_.record.causes[id];
      reached = add_stretches(id, copy);
      if (tasks[id].end > reached) parts[count_on_path(id, tasks[id].end - reached)] += tasks[id].end - reached;
      if (reached > cause.met) break;
      id = cause.late_peer != kNone ? run_.record.causes[cause.late_peer].after : cause.after;
    }
    reached += copy * steady.period();
    if (reached > 0) parts[run_.plan.runtime.bare ? kLateStart : kLaunch] += reached;
    std::reverse(out_.critical_path.begin(), out_.critical_path.end());
    for (const auto& [name, ticks] : parts) out_.critical_parts.push_back({std::string(name), to_seconds(ticks)});
    sort_descending(out_.critical_parts, [](const auto& part) { return part.seconds; });
  }

  // Adds the task's ops from the last back, as far as one that waited for the host. Returns when that one began.
  Ticks add_stretches(TaskId id, std::int32_t copy) {
    const Task& task = run_.tasks.tasks[id];
    const Place place = run_.places[id];
    const RankClass& rank_class = run_.system.rank_classes[place.rank_class];
    std::vector<Explanation::Stretch>& path = out_.critical_path;
    const auto before = std::ssize(path);
    Ticks from = run_.record.causes[id].met, free_at = from;
    const Ticks later = copy * run_.steady.period();
    auto op = static_cast<OpIndex>(place.op + copy * run_.steady.size_of(place.rank_class).ops);
    const auto add = [&](const Step& /*step*/, Ticks begin, Ticks end) {
      if (begin > std::exchange(free_at, end)) {
        from = begin;
        path.resize(before);
      }
      if (end > begin) path.push_back({rank_class.rank, op, to_seconds(begin + later), to_seconds(end + later)});
      ++op;
    };
    task.is_work() ? for_each_op(run_.system, rank_class, task, add) : add(*task.step, from, task.end);
    std::reverse(path.begin() + before, path.end());
    return from;
  }

  // Returns the part that it counts under.
  std::string_view count_on_path(TaskId id, Ticks time) {
    const Task& task = run_.tasks.tasks[id];
    if (task.kind == Task::Kind::kCommunication) {
      row_of(id).totals.critical_s += to_seconds(time);
      return part_of(run_.plan, *task.step->op);
    }
    work_of_rank_class_[run_.places[id].rank_class] += time;
    if (is_framework_time(*task.step->op)) return kFramework;
    return task.kind == Task::Kind::kOptimizer ? "optimizer" : "compute";
  }

  /// What each link carries in the periods that were left out.
  std::vector<double> bytes_left_out() const {
    std::vector<double> bytes(run_.system.capacities.size());
    for (TaskId id = 0; id < std::ssize(run_.places); ++id) {
      const Task& task = run_.tasks.tasks[id];
      if (task.kind != Task::Kind::kCommunication || run_.steady.copies(task.end) == 1) continue;
      for (const RankClass::Use& use : run_.system.rank_classes[run_.places[id].rank_class].uses_of(*task.step)) {
        if (use.route == kNone) continue;
        const Route& route = run_.system.routes[use.route];
        // Every member of a collective names its one flow.
        const bool joint = run_.outlines.messages[route.message].kind == Message::Kind::kCollective;
        const double members = joint ? run_.system.seats_at_channel[run_.system.channel_of_seat[use.seat]] : 1;
        for (const Share& share : route.shares)
          bytes[share.link] += run_.steady.extra * share.weight * route.bytes / members;
      }
    }
    return bytes;
  }

  void list_links() {
    const SteadyState& steady = run_.steady;
    LinkHistory& history = run_.record.history;
    if (steady.extra > 0) history.insert(steady.to, steady.extra * steady.period(), bytes_left_out());
    history.cover(run_.step);
    const Ticks width = history.bin_width();
    out_.bin_s = to_seconds(width);
    for (std::int32_t link = 0; link < run_.folding.links.classes(); ++link) {
      if (history.total(link) <= 0) continue;
      Explanation::Link out{run_.fabric.link_name(fabric_link(link)),
                            std::string(run_.fabric.link_kind(fabric_link(link))), run_.folding.links.size[link],
                            run_.system.capacities[link], history.total(link)};
      out.load.reserve(run_.step / width + 1);
      for (Ticks from = 0; from < run_.step; from += width) {
        const double most = out.capacity * to_seconds(std::min(width, run_.step - from));
        out.load.push_back(static_cast<float>(std::min(1.0, history.bytes(link, from / width) / most)));
      }
      out_.links.push_back(std::move(out));
    }
    sort_descending(out_.links, [](const auto& link) { return link.bytes / link.capacity; });
  }

  std::string share_of(double seconds) const { return fmt::format("{:.0f}%", 100 * seconds / to_seconds(run_.step)); }

  Ticks work_of(std::size_t rank_class) const {
    Ticks work = 0;
    for (const Task& task : run_.tasks.of_rank_class(rank_class))
      work += task.is_work()
                  ? run_.steady.copies(task.end) * run_.system.rank_classes[rank_class].batches[task.detail].duration
                  : 0;
    return work;
  }

  // What else a reader needs to know when work leads the critical path; may be empty.
  std::string remark_on_work() const {
    if (work_of_rank_class_.empty()) return "";
    const auto most = std::max_element(work_of_rank_class_.begin(), work_of_rank_class_.end(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    const std::vector<RankClass>& rank_classes = run_.system.rank_classes;
    const RankClass& rank_class = rank_classes[most->first];
    double usual = rank_class.slowdown;
    for (const RankClass& other : rank_classes) usual = std::min(usual, other.slowdown);
    if (rank_class.slowdown > usual) {
      return fmt::format(", above all on rank {}, which is {:.3g} times slower than others", rank_class.rank,
                         rank_class.slowdown / usual);
    }
    Ticks on_path = 0, busiest = 0;
    for (const auto& [id, work] : work_of_rank_class_) {
      on_path += work;
      busiest = std::max(busiest, work_of(id));
    }
    const std::vector<Explanation::Part>& parts = out_.critical_parts;
    const double next_s = parts.size() > 1 ? parts[1].seconds : 0;
    const double noticeable_s = 0.01 * to_seconds(run_.step);
    if (to_seconds(on_path - busiest) > std::max(next_s, noticeable_s)) {
      return fmt::format(", but its ranks wait for each other: the busiest works for {} of the step",
                         share_of(to_seconds(busiest)));
    }
    return next_s >= noticeable_s ? fmt::format("; next is {}, with {}", parts[1].name, share_of(next_s)) : "";
  }

  std::string bottleneck() const {
    if (out_.critical_parts.empty()) return "The step has nothing to do.";
    const Explanation::Part& part = out_.critical_parts.front();
    const auto top = std::find_if(out_.communications.begin(), out_.communications.end(),
                                  [&](const auto& row) { return row.group == part.name && row.critical_s > 0; });
    if (top != out_.communications.end()) {
      return fmt::format("Communication ({}) takes {} of the critical path, led by {} ({}), which is limited by {}{}.",
                         part.name, share_of(part.seconds), top->op, top->algorithm, top->limit,
                         top->contended ? ", a link shared with other traffic" : "");
    }
    if (part.name == kLateStart) {
      return fmt::format("The last transfer to end starts only after {} of the step.", share_of(part.seconds));
    }
    if (part.name == kLaunch || part.name == kFramework) {
      return fmt::format("The host is the limit: issuing ops takes {} of the critical path.", share_of(part.seconds));
    }
    return fmt::format("{} takes {} of the critical path{}.", part.name == "compute" ? "Compute" : "The optimizer",
                       share_of(part.seconds), remark_on_work());
  }

  const Finished& run_;
  std::vector<Row> rows_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, std::string_view, bool>, std::size_t>
      row_numbers_;
  std::vector<Hint> row_of_route_;
  std::map<std::int32_t, Ticks> work_of_rank_class_;  // on the critical path
  Explanation out_;
};

}  // namespace

Explanation explain(const Finished& run) { return Explainer(run).run(); }

}  // namespace meshwright::engine
