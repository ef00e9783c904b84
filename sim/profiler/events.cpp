#include "sim/profiler/events.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <map>
#include <unordered_map>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/profiler/limits.h"
#include "sim/profiler/names.h"

namespace meshwright::profiler {
namespace {

using Text = std::string_view;

constexpr std::size_t kLongestName = 1000;
constexpr std::int64_t kLatestMicrosecond = 4'000'000'000'000'000;  // two such times still sum in nanoseconds

/// The text of an event's fields.
struct RawEvent {
  Text phase, category, name, process, thread, time, duration;
  Text correlation, stream, device, dims, types;
  Text collective, elements_in, elements_out, dtype, group_id, group_description, group_ranks, group_size;
};

/// A process group as the trace gives it.
struct RawGroup {
  std::string description, ranks;
  std::int64_t size = 0;
};

std::int64_t integer_or(Text text, std::int64_t fallback) {
  std::from_chars(text.data(), text.data() + text.size(), fallback);
  return fallback;
}

/// Exactly, since a double cannot hold microseconds since 1970 to the nanosecond. Negative for a time out of range.
std::optional<Nanoseconds> parse_microseconds(Text text) {
  std::int64_t whole = 0;
  const char* end = text.data() + text.size();
  auto [at, error] = std::from_chars(text.data(), end, whole);
  Nanoseconds fraction = 0;
  if (error == std::errc() && at != end && *at == '.') {
    for (int place = 100; ++at != end && *at >= '0' && *at <= '9'; place /= 10) fraction += (*at - '0') * place;
  }
  if (error == std::errc() && at == end)
    return text.front() == '-' || whole > kLatestMicrosecond ? -1 : whole * 1000 + fraction;
  const std::optional<double> number = parse_number(text);
  if (!number) return std::nullopt;
  return *number >= 0 && *number <= kLatestMicrosecond ? std::llround(*number * 1000) : -1;
}

std::string unescaped(Text text) {
  std::string plain;
  for (std::size_t i = 0; i < std::min(text.size(), kLongestName); ++i) {
    const bool quoted = text[i] == '\\' && i + 1 < text.size() && Text("\"\\/").find(text[i + 1]) != Text::npos;
    const char letter = text[quoted ? ++i : i];
    plain += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return decode_text(std::move(plain));
}

/// The elements of the first input in "[[65536, 384], []]"; 0 if it has none.
std::int64_t first_input_elements(Text dims) {
  const std::size_t end = dims.find(']'), start = dims.rfind('[', end);
  if (end == Text::npos || start == Text::npos || start == 0) return 0;
  double elements = 1;
  for (const Text dim : split(dims.substr(start + 1, end - start - 1), ','))
    elements *= static_cast<double>(dim.empty() ? 1 : integer_or(dim, 0));
  return elements > 0 && elements <= static_cast<double>(limits::kTensorBytes) ? std::llround(elements) : 0;
}

/// A long list is cut short, as "[0, 8, 16, ..., 1016]", and an empty one stands for all ranks.
std::vector<Rank> members_of(const RawGroup& group, Rank world) {
  std::vector<Rank> members;
  Text list = trim(group.ranks);
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  for (const Text word : split(list, ',')) {
    const std::optional<std::int64_t> rank = parse_integer(word);
    if (!rank || *rank < 0 || *rank >= world) break;
    members.push_back(static_cast<Rank>(*rank));
  }
  if (members.empty() && group.size == world) members = {0};
  // What repeats is a run of neighbours, as under context parallelism, or a single rank.
  const std::ptrdiff_t known = std::ssize(members);
  std::ptrdiff_t period = 1;
  const auto repeats = [&] {
    for (std::ptrdiff_t i = period; i < known; ++i) {
      if (members[i] - members[i - period] != members[period] - members[0]) return false;
    }
    return true;
  };
  while (known < group.size && period < std::min<std::ptrdiff_t>(known, 64) && !repeats()) ++period;
  const Rank stride = period < known ? members[period] - members[0] : static_cast<Rank>(period);
  while (known > 0 && stride > 0 && std::ssize(members) < std::min<std::int64_t>(group.size, world) &&
         members[members.size() - period] + stride < world) {
    members.push_back(members[members.size() - period] + stride);
  }
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return std::ssize(members) < group.size ? std::vector<Rank>() : members;
}

class Reader {
 public:
  Reader(const ByteSource& source, const std::string& name, CancelToken cancel)
      : json_(source, name), name_(name), cancel_(cancel) {}

  Events read() && {
    const char first = json_.piece([&] { return json_.peek(); });
    if (first != '{' && first != '[') throw InputError("{}: this is no PyTorch profiler trace: it is not JSON", name_);
    first == '[' ? read_event_list() : read_top_level();
    json_.finish();
    if (!listed_events_) throw InputError("{}: this is no PyTorch profiler trace: it has no traceEvents", name_);
    if (events_.rank && events_.world && *events_.rank >= *events_.world)
      throw InputError("{}: distributedInfo: rank {} is outside a world of {}", name_, *events_.rank, *events_.world);
    for (const RawGroup& group : groups_)
      events_.groups.push_back({group_name(group.description), members_of(group, events_.world.value_or(1))});
    const auto device = gpu_names_.find(gpu_);
    if (!gpu_names_.empty()) events_.device = (device != gpu_names_.end() ? device : gpu_names_.begin())->second;
    return std::move(events_);
  }

 private:
  void read_top_level() {
    for (bool more = json_.piece([&] { return json_.expect('{'), !json_.take('}'); }); more;) {
      const std::string key(json_.piece([&] { return json_.key(); }));
      if (key == "traceEvents") {
        read_event_list();
      } else {
        json_.piece([&] { read_setting(key); });
      }
      more = json_.piece([&] { return json_.more('}'); });
    }
  }

  // It may run twice, which changes nothing.
  void read_setting(const std::string& key) {
    if (key == "distributedInfo" && json_.peek() == '{') return read_distributed_info();
    if (key == "deviceProperties" && json_.peek() == '[') return read_devices();
    const Text value = json_.value();
    if (key == "host_name") events_.host = unescaped(value);
    if (key == "baseTimeNanoseconds")
      events_.base_time = std::clamp<std::int64_t>(integer_or(value, 0), 0, kLatestMicrosecond * 1000);
  }

  template <typename Item>
  void items(Item&& item) {
    json_.expect('[');
    for (bool any = !json_.take(']'); any; any = json_.more(']')) item();
  }

  void read_devices() {
    items([&] {
      Text id, name;
      json_.entries([&](Text key) {
        const Text value = json_.value();
        if (key == "id") id = value;
        if (key == "name") name = value;
      });
      gpu_names_[integer_or(id, 0)] = unescaped(name);
    });
  }

  void read_distributed_info() {
    json_.entries([&](Text key) {
      if (key == "pg_config" && json_.peek() == '[') return items([&] { read_group_config(); });
      const Text value = json_.value();
      if (key != "rank" && key != "world_size") return;
      const std::int64_t least = key == "rank" ? 0 : 1, number = parse_integer(value).value_or(-1);
      if (number < least || number >= limits::kRanks + least) {
        json_.fail(fmt::format("distributedInfo.{}: expected a number from {} to {}, found '{}'", key, least,
                               limits::kRanks + least - 1, unescaped(value.substr(0, 40))));
      }
      (key == "rank" ? events_.rank : events_.world) = static_cast<Rank>(number);
    });
  }

  void read_group_config() {
    RawEvent raw;
    json_.entries([&](Text key) {
      const Text value = json_.value();
      if (key == "pg_name") raw.group_id = value;
      if (key == "pg_desc") raw.group_description = value;
      if (key == "pg_size") raw.group_size = value;
      if (key == "ranks") raw.group_ranks = value;
    });
    group_of(raw);
  }

  std::int32_t group_of(const RawEvent& raw) {
    if (raw.group_id.empty() && raw.group_ranks.empty() && raw.group_size.empty()) return kNone;
    constexpr std::size_t kMostGroups = 4096;
    const std::string id(!raw.group_id.empty()      ? raw.group_id
                         : !raw.group_ranks.empty() ? raw.group_ranks
                                                    : raw.group_size);
    const auto [entry, fresh] = group_ids_.try_emplace(id, std::ssize(groups_));
    if (fresh) groups_.emplace_back();
    if (groups_.size() > kMostGroups) json_.fail(fmt::format("a rank is in more than {} process groups", kMostGroups));
    RawGroup& group = groups_[entry->second];
    if (group.description.empty()) group.description = unescaped(raw.group_description);
    if (raw.group_ranks.size() > group.ranks.size()) group.ranks = raw.group_ranks;
    group.size = std::max(group.size, integer_or(raw.group_size, 0));
    return entry->second;
  }

  void read_event_list() {
    listed_events_ = true;
    std::size_t count = 0;
    for (bool more = json_.piece([&] { return json_.expect('['), !json_.take(']'); }); more;) {
      RawEvent raw;
      more = json_.piece([&] {
        json_.entries([&](Text key) { read_field(key, raw); });
        return json_.more(']');
      });
      if (raw.phase == "X") keep(raw);
      if (++count % 4096 == 0) cancel_.check();
      if (count > kEvents) json_.fail(fmt::format("the trace is past the limit of {}", format_count(kEvents, "event")));
    }
  }

  void read_field(Text key, RawEvent& raw) {
    if (key == "args" && json_.peek() == '{') return json_.entries([&](Text inner) { read_argument(inner, raw); });
    const Text value = json_.value();
    if (key == "ph") raw.phase = value;
    if (key == "cat") raw.category = value;
    if (key == "name") raw.name = value;
    if (key == "pid") raw.process = value;
    if (key == "tid") raw.thread = value;
    if (key == "ts") raw.time = value;
    if (key == "dur") raw.duration = value;
  }

  void read_argument(Text key, RawEvent& raw) {
    const Text value = json_.value();
    if (key == "correlation") raw.correlation = value;
    if (key == "stream") raw.stream = value;
    if (key == "device") raw.device = value;
    if (key == "Input Dims" || key == "Input dims") raw.dims = value;
    if (key == "Input type") raw.types = value;
    if (key == "Collective name") raw.collective = value;
    if (key == "In msg nelems") raw.elements_in = value;
    if (key == "Out msg nelems") raw.elements_out = value;
    if (key == "dtype") raw.dtype = value;
    if (key == "Process Group Name") raw.group_id = value;
    if (key == "Process Group Description") raw.group_description = value;
    if (key == "Process Group Ranks") raw.group_ranks = value;
    if (key == "Group size") raw.group_size = value;
  }

  // Before PyTorch 1.13 the categories were capitalised, and before 1.8 there were none.
  std::vector<Event>* list_for(const RawEvent& raw) {
    const Text category = raw.category;
    if (category == "cpu_op" || category == "Operator") return &events_.operators;
    if (category == "cuda_runtime" || category == "cuda_driver" || category == "Runtime") return &events_.launches;
    if (category == "kernel" || category == "Kernel") return &events_.kernels;
    if (category == "user_annotation") return &events_.annotations;
    if (category == "gpu_memcpy" || category == "gpu_memset" || category == "Memcpy" || category == "Memset")
      return &events_.copies;
    return category.empty() && raw.process == "CPU functions" ? &events_.operators : nullptr;
  }

  Nanoseconds time_of(Text text, Text key) const {
    const std::optional<Nanoseconds> time = parse_microseconds(text);
    if (!time)
      json_.fail(fmt::format("an event's {} is '{}', and not microseconds", key, unescaped(text.substr(0, 40))));
    return *time;
  }

  void keep(const RawEvent& raw) {
    std::vector<Event>* list = list_for(raw);
    if (list == nullptr) return;
    const Nanoseconds start = time_of(raw.time, "ts"), duration = time_of(raw.duration, "dur");
    if (start < 0 || duration < 0) {
      ++events_.broken;
      return;
    }
    Event& event = list->emplace_back(Event{start, start + duration, integer_or(raw.correlation, 0)});
    const Text track = raw.stream.empty() ? raw.thread.substr(raw.thread.rfind(' ') + 1) : raw.stream;
    event.track = static_cast<std::int32_t>(integer_or(track, 0) & 0x7FFFFFFF);
    if (list == &events_.launches) return;
    event.name = name_id(raw.name);
    if (list == &events_.kernels) {
      const std::int64_t gpu = integer_or(raw.device, integer_or(raw.process, 0));
      events_.several_gpus |= list->size() > 1 && gpu != gpu_;
      gpu_ = gpu;
    }
    const bool sized_by_input = raw.name.starts_with("nccl:") || raw.name.starts_with("gloo:");
    if (!raw.collective.empty() || sized_by_input) event.collective = add_collective(raw, sized_by_input);
  }

  std::int32_t add_collective(const RawEvent& raw, bool sized_by_input) {
    const auto elements = [](Text text) {
      return std::clamp<std::int64_t>(integer_or(text, 0), 0, limits::kTensorBytes);
    };
    const bool described = !raw.collective.empty() || !sized_by_input;
    events_.collectives.push_back(
        {.op = collective_named(described ? raw.collective : raw.name),
         .group = group_of(raw),
         .element_bytes = element_bytes(described ? raw.dtype : raw.types.substr(0, raw.types.find(','))),
         .elements_in = described ? elements(raw.elements_in) : first_input_elements(raw.dims),
         .elements_out = elements(raw.elements_out)});
    return static_cast<std::int32_t>(events_.collectives.size() - 1);
  }

  std::int32_t name_id(Text name) {
    name = name.substr(0, kLongestName);
    if (const auto known = name_ids_.find(name); known != name_ids_.end()) return known->second;
    if (name_ids_.size() == kNames)
      json_.fail(fmt::format("the trace is past the limit of {}", format_count(kNames, "different name")));
    events_.names.push_back(unescaped(name));
    return name_ids_.emplace(spellings_.emplace_back(name), std::ssize(name_ids_)).first->second;
  }

  JsonStream json_;
  std::string name_;
  CancelToken cancel_;
  Events events_;
  bool listed_events_ = false;
  std::deque<std::string> spellings_;
  std::unordered_map<Text, std::int32_t> name_ids_;
  std::map<std::string, std::int32_t> group_ids_;
  std::vector<RawGroup> groups_;
  std::map<std::int64_t, std::string> gpu_names_;
  std::int64_t gpu_ = 0;
};

}  // namespace

Events read_events(const ByteSource& source, const std::string& name, CancelToken cancel) {
  return Reader(source, name, cancel).read();
}

}  // namespace meshwright::profiler
