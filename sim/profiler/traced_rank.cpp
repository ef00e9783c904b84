#include "sim/profiler/traced_rank.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/profiler/names.h"
#include "sim/profiler/steps.h"

namespace meshwright::profiler {
namespace {

constexpr Nanoseconds kDay = 86'400'000'000'000;
constexpr std::ptrdiff_t kDeepestNesting = 32;

/// Enclosing events come before those inside them.
void sort_by_time(std::vector<Event>& events) {
  const auto before = [](const Event& a, const Event& b) {
    return a.start != b.start ? a.start < b.start : a.end > b.end;
  };
  if (!std::is_sorted(events.begin(), events.end(), before)) std::stable_sort(events.begin(), events.end(), before);
}

/// Calls `visit` on the sorted events around a time, innermost first, until it returns true.
template <typename Visit>
void visit_around(const std::vector<Event>& events, Nanoseconds time, Visit&& visit) {
  const auto after = std::ranges::upper_bound(events, time, {}, &Event::start);
  for (auto event = after; event != events.begin() && after - event < kDeepestNesting;) {
    if ((--event)->end > time && visit(*event)) return;
  }
}

const Event* innermost(const std::vector<Event>& events, Nanoseconds time, std::optional<std::int32_t> thread = {}) {
  const Event* found = nullptr;
  visit_around(events, time, [&](const Event& event) {
    if (!thread || event.track == *thread) found = &event;
    return found != nullptr;
  });
  return found;
}

/// Makes times count from the first event, and returns that. CUPTI now and then gives an event a time of zero.
Nanoseconds rebase(Events& events) {
  const std::vector<Event>& most = events.kernels.size() > events.operators.size() ? events.kernels : events.operators;
  std::vector<Nanoseconds> starts;
  starts.reserve(most.size());
  for (const Event& event : most) starts.push_back(event.start);
  std::nth_element(starts.begin(), starts.begin() + std::ssize(starts) / 2, starts.end());
  const Nanoseconds middle = starts[starts.size() / 2];
  const auto lists = {&events.kernels, &events.copies, &events.launches, &events.operators, &events.annotations};
  Nanoseconds origin = middle;
  for (std::vector<Event>* list : lists) {
    events.broken += static_cast<std::int64_t>(std::erase_if(
        *list, [&](const Event& event) { return event.start < middle - kDay || event.end > middle + kDay; }));
    for (const Event& event : *list) origin = std::min(origin, event.start);
  }
  for (std::vector<Event>* list : lists) {
    for (Event& event : *list) event.start -= origin, event.end -= origin;
  }
  return origin;
}

class Builder {
 public:
  Builder(Events events, const std::string& file) : events_(std::move(events)), name_ids_(events_.names.size(), kNone) {
    traced_ = {.file = file, .rank = events_.rank, .world = events_.world, .on_gpu = !events_.kernels.empty()};
    for (const std::string& name : events_.names) roles_.push_back(role_of_host_event(name));
  }

  TracedRank build() && {
    if (!events_.kernels.empty() || !events_.operators.empty()) {
      traced_.origin = events_.base_time + rebase(events_);
      sort_host_events();
      traced_.on_gpu ? add_gpu_work() : add_cpu_work();
    }
    if (work_.empty())
      throw InputError("{}: this is no PyTorch profiler trace, or an empty one: it has no kernel and no aten operator",
                       traced_.file);
    std::ranges::stable_sort(work_, {}, &Issued::issued);
    find_steps();
    add_slices();
    traced_.timeline.host = events_.host;
    traced_.timeline.device = traced_.on_gpu ? events_.device : "CPU";
    traced_.timeline.groups = std::move(events_.groups);
    add_notes();
    return std::move(traced_);
  }

 private:
  std::vector<Event>& with_role(HostRole role) { return by_role_[role]; }

  std::int32_t name_id(std::int32_t name) {
    if (name_ids_[name] == kNone) {
      name_ids_[name] = static_cast<std::int32_t>(traced_.timeline.names.size());
      traced_.timeline.names.push_back(events_.names[name]);
    }
    return name_ids_[name];
  }

  // Old traces file annotations among the operators.
  void sort_host_events() {
    for (std::vector<Event>* list : {&events_.operators, &events_.annotations}) {
      std::erase_if(*list, [&](const Event& event) {
        const HostRole role = roles_[event.name];
        if (role == HostRole::kOther || role == HostRole::kOperator) return false;
        with_role(role).push_back(event);
        return true;
      });
      sort_by_time(*list);
    }
    for (auto& [role, list] : by_role_) sort_by_time(list);
    std::map<std::int32_t, Nanoseconds> busy_until;
    for (const Event& event : events_.operators) {
      if (event.start < busy_until[event.track]) continue;
      busy_until[event.track] = event.end;
      outermost_.push_back(event);
    }
    const std::vector<Event>& optimizer = with_role(HostRole::kOptimizer);
    events_.annotations.insert(events_.annotations.end(), optimizer.begin(), optimizer.end());
    sort_by_time(events_.annotations);
  }

  void learn(CollectiveArguments& known, const Event& event) const {
    if (event.collective == kNone) return;
    const CollectiveArguments& more = events_.collectives[event.collective];
    if (!known.op) known.op = more.op;
    if (known.group == kNone) known.group = more.group;
    if (known.elements_in + known.elements_out > 0 && known.element_bytes > 0) return;
    std::tie(known.element_bytes, known.elements_in, known.elements_out) =
        std::tie(more.element_bytes, more.elements_in, more.elements_out);
  }

  void describe_collective(const Event& event, const Event* launch, Slice& slice) {
    CollectiveArguments known;
    learn(known, event);
    if (launch != nullptr) {
      visit_around(with_role(HostRole::kLaunchesCollective), launch->start, [&](const Event& around) {
        if (around.track == launch->track) learn(known, around);
        return false;
      });
    }
    slice.op = known.op ? *known.op : collective_named(events_.names[event.name]).value_or(CollectiveOp::kSendRecv);
    if (known.group != kNone && !events_.groups[known.group].members.empty()) slice.group = known.group;
    auto elements = static_cast<double>(known.elements_in > 0 ? known.elements_in : known.elements_out);
    if (slice.op == CollectiveOp::kAllGather) {
      const auto members =
          slice.group != kNone ? std::ssize(events_.groups[slice.group].members) : events_.world.value_or(1);
      elements = known.elements_out > known.elements_in ? static_cast<double>(known.elements_out)
                                                        : elements * static_cast<double>(members);
    }
    slice.bytes = static_cast<std::int64_t>(std::min<double>(elements * known.element_bytes, limits::kTensorBytes));
  }

  void add_work(const Event& event, Category category, const Event* launch) {
    const Nanoseconds issued = launch != nullptr ? launch->start : event.start;
    if (is_compute(category) && innermost(with_role(HostRole::kOptimizer), issued) != nullptr)
      category = Category::kOptimizer;
    Issued& work = work_.emplace_back(
        Issued{{event.start, event.end, name_id(event.name), event.track, category}, issued, launch != nullptr});
    if (category == Category::kCommunication) describe_collective(event, launch, work.slice);
  }

  void add_gpu_work() {
    std::ranges::stable_sort(events_.launches, {}, &Event::correlation);
    const auto launch_of = [&](const Event& event) {
      const auto launch = std::ranges::lower_bound(events_.launches, event.correlation, {}, &Event::correlation);
      const bool found =
          event.correlation != 0 && launch != events_.launches.end() && launch->correlation == event.correlation;
      return found ? &*launch : nullptr;
    };
    std::vector<std::optional<Category>> categories(events_.names.size());
    work_.reserve(events_.kernels.size() + events_.copies.size());
    for (const Event& kernel : events_.kernels) {
      std::optional<Category>& category = categories[kernel.name];
      if (!category) category = category_of_kernel(events_.names[kernel.name]);
      add_work(kernel, *category, launch_of(kernel));
    }
    for (const Event& copy : events_.copies) add_work(copy, Category::kCopy, launch_of(copy));
  }

  // The outermost aten operator is the work, and those inside it say of what kind.
  void add_cpu_work() {
    std::vector<Category> categories;
    categories.reserve(events_.names.size());
    for (const std::string& name : events_.names) categories.push_back(category_of_operator(name));
    std::map<std::int32_t, std::size_t> latest;
    for (const Event& event : events_.operators) {
      if (roles_[event.name] != HostRole::kOperator) continue;
      if (innermost(with_role(HostRole::kDataLoader), event.start, event.track) != nullptr) continue;
      const auto outer = latest.find(event.track);
      if (outer == latest.end() || event.start >= work_[outer->second].slice.end) {
        latest[event.track] = work_.size();
        add_work(event, categories[event.name], &event);
      } else if (Category& kind = work_[outer->second].slice.category;
                 kind == Category::kOtherKernel ||
                 (kind == Category::kMatmul && categories[event.name] == Category::kAttention)) {
        kind = categories[event.name];
      }
    }
    if (work_.empty()) return;
    for (const Event& event : with_role(HostRole::kRunsCollective)) add_work(event, Category::kCommunication, &event);
  }

  void find_steps() {
    for (const Event& mark : with_role(HostRole::kStep)) {
      const std::string& name = events_.names[mark.name];
      const std::int64_t last = host_steps_.empty() ? -1 : host_steps_.back().number;
      if (!host_steps_.empty() && mark.end <= host_steps_.back().end) continue;
      const std::int64_t number = parse_integer(std::string_view(name).substr(name.find('#') + 1)).value_or(0);
      // The few microseconds between two marks belong to the first step.
      if (!host_steps_.empty() && number <= last + 1) host_steps_.back().end = mark.start;
      host_steps_.push_back({std::max(std::min<std::int64_t>(number, kDay), last + 1), mark.start, mark.end});
    }
    std::string how;
    if (host_steps_.empty()) {
      // A job may have several optimisers, so the first one's name is followed.
      const std::vector<Event>& updates = with_role(HostRole::kOptimizer);
      std::optional<Nanoseconds> last;
      for (const Event& update : updates) {
        if (update.name != updates.front().name || (last && update.end <= *last)) continue;
        if (last) host_steps_.push_back({std::ssize(host_steps_) + 1, *last, update.end});
        last = update.end;
      }
      how = "the trace has no ProfilerStep marks, so a step runs from one optimizer step to the next";
    }
    std::vector<StepSpan>& steps = traced_.timeline.steps = device_steps(host_steps_, work_, traced_.notes);
    if (steps.empty()) {
      host_steps_.clear();
      steps = {{0, work_.front().slice.start, work_.front().slice.start + 1}};
      for (const Issued& work : work_)
        steps[0] = {0, std::min(steps[0].start, work.slice.start), std::max(steps[0].end, work.slice.end)};
      how = "the trace marks no steps, so all of it counts as one; call the profiler's step() after each";
    }
    if (!how.empty()) traced_.notes.push_back(how);
  }

  std::int32_t host_activity(Nanoseconds time) {
    const Event* event = innermost(outermost_, time);
    if (event == nullptr) event = innermost(events_.annotations, time);
    if (event != nullptr) return name_id(event->name);
    if (python_ == kNone) {
      python_ = static_cast<std::int32_t>(traced_.timeline.names.size());
      traced_.timeline.names.emplace_back("Python");
    }
    return python_;
  }

  // A gap is the host's if the work that ends it was launched only after the device had run dry.
  void add_host_waits(std::vector<Slice>& slices) {
    std::vector<const Issued*> by_start;
    by_start.reserve(work_.size());
    for (const Issued& work : work_) by_start.push_back(&work);
    std::ranges::stable_sort(by_start, {}, [](const Issued* work) { return work->slice.start; });
    Nanoseconds busy_until = std::min(traced_.timeline.steps.front().start, by_start.front()->slice.start);
    const auto wait_until = [&](Nanoseconds end) {
      if (end > busy_until)
        slices.push_back(
            {busy_until, end, host_activity(std::midpoint(busy_until, end)), kHostStream, Category::kHost});
    };
    for (const Issued* work : by_start) {
      if (work->launch_known && work->issued >= busy_until) wait_until(work->slice.start);
      busy_until = std::max(busy_until, work->slice.end);
    }
    wait_until(traced_.timeline.steps.back().end);
  }

  void add_slices() {
    std::vector<Slice> slices;
    slices.reserve(work_.size());
    for (const Issued& work : work_) slices.push_back(work.slice);
    add_host_waits(slices);
    for (const Event& event : with_role(HostRole::kDataLoader))
      slices.push_back({event.start, event.end, name_id(event.name), kHostStream, Category::kDataLoading});
    std::vector<std::size_t> order(slices.size()), place(slices.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return slices[i].start; });
    traced_.timeline.slices.reserve(slices.size());
    for (const std::size_t i : order) {
      place[i] = traced_.timeline.slices.size();
      traced_.timeline.slices.push_back(slices[i]);
    }
    for (std::size_t i = 0; i < work_.size(); ++i) {
      if (work_[i].slice.category != Category::kCommunication) continue;
      const auto step = std::ranges::upper_bound(host_steps_, work_[i].issued, {}, &StepSpan::end);
      if (host_steps_.empty()) traced_.calls.push_back({place[i], 0});
      if (step != host_steps_.end() && step->start <= work_[i].issued)
        traced_.calls.push_back({place[i], step->number});
    }
  }

  void add_notes() {
    std::vector<std::string>& notes = traced_.notes;
    if (events_.broken > 0)
      notes.push_back(fmt::format("{} with impossible times left out", format_count(events_.broken, "event")));
    if (events_.several_gpus) notes.emplace_back("one process drove several GPUs, which count as one");
    if (traced_.on_gpu && events_.launches.empty())
      notes.emplace_back("the trace has no launches, so waiting for the host cannot be told from other idle time");
    if (!traced_.on_gpu && !with_role(HostRole::kLaunchesCollective).empty() &&
        with_role(HostRole::kRunsCollective).empty() && events_.world.value_or(1) > 1) {
      notes.emplace_back(
          "the job seems to run on GPUs, but the trace has no kernels; profile with ProfilerActivity.CUDA");
    }
  }

  Events events_;
  std::vector<std::int32_t> name_ids_;
  std::vector<HostRole> roles_;
  std::map<HostRole, std::vector<Event>> by_role_;
  std::vector<Event> outermost_;
  std::vector<Issued> work_;
  std::vector<StepSpan> host_steps_;
  std::int32_t python_ = kNone;
  TracedRank traced_;
};

}  // namespace

TracedRank trace_rank(Events events, const std::string& file) { return Builder(std::move(events), file).build(); }

}  // namespace meshwright::profiler
