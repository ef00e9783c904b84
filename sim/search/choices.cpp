#include "sim/search/choices.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/job/job.h"
#include "model/pipeline/schedule.h"
#include "model/training/planner.h"
#include "sim/kinds/kinds.h"

namespace meshwright::search {
namespace {

constexpr std::size_t kMostChoices = 1024;  // of one key

struct Key {
  std::string_view section;  // empty at the top of the job
  std::string_view name;

  std::string dotted() const { return section.empty() ? std::string(name) : fmt::format("{}.{}", section, name); }
  Field in(const Field& job) const { return section.empty() ? job[name] : job[section][name]; }
  void erase_from(Value& job) const {
    if (Value* home = section.empty() ? &job : job.find(section); home != nullptr) home->erase(name);
  }
};

constexpr Key kKeys[] = {{"parallel", "dp"},      {"parallel", "tp"},         {"parallel", "pp"},
                         {"parallel", "cp"},      {"parallel", "ep"},         {"parallel", "etp"},
                         {"parallel", "shard"},   {"parallel", "zero"},       {"parallel", "sequence_parallel"},
                         {"parallel", "offload"}, {"batch", "micro"},         {"pipeline", "schedule"},
                         {"pipeline", "chunks"},  {"pipeline", "split_spec"}, {"", "recompute"}};

/// Whether freeing `word` frees the key. Data parallelism takes up what another degree leaves, chunks go with their
/// schedule, and a cut with its number of stages.
bool frees(std::string_view word, const Key& key) {
  if (same_name(word, "all") || same_name(word, key.section) || same_name(word, key.dotted())) return true;
  const std::string name = lower(word.substr(word.rfind('.') + 1));
  if (same_name(name, key.name)) return true;
  if (key.name == "dp") return name == "tp" || name == "pp" || name == "cp";
  if (key.name == "chunks") return name == "schedule";
  return key.name == "split_spec" && (name == "split" || name == "pp" || name == "chunks" || name == "schedule");
}

Value without_freed(Value job, const std::vector<std::string>& free) {
  std::vector<std::string> known = {"all", "parallel", "pipeline", "batch", "split"};
  for (const Key& key : kKeys) known.insert(known.end(), {key.dotted(), std::string(key.name)});
  for (const std::string& word : free) {
    if (std::none_of(known.begin(), known.end(), [&](const std::string& name) { return same_name(name, word); }))
      throw InputError("--free: '{}' is not a key that can be searched; {}", word, suggest(word, known));
    for (const Key& key : kKeys) {
      if (frees(word, key)) key.erase_from(job);
    }
  }
  return job;
}

/// A list is a split_spec of its own, unless it names rules or holds whole specs.
bool lists_splits(const Value& spec) {
  return spec.is_list() && std::all_of(spec.items().begin(), spec.items().end(), [](const Value& item) {
           const auto is_it = [&](std::string_view rule) { return same_name(item.text(), rule); };
           return item.is_list() || item.is_map() || is_it("balanced") || is_it("even") || is_it("slots") ||
                  is_it("threshold");
         });
}

/// A schedule file or spelled-out cuts settle pp, as they do in a job of their own.
Value with_implied_pp(Value job, bool for_execution) {
  const Field given(job), pipeline = given["pipeline"];
  if (given["parallel"]["pp"] || !pipeline) return job;
  if (pipeline["schedule"].value().is_list() || pipeline["chunks"].value().is_list()) return job;
  Value plain = job;
  for (const Key& key : kKeys) {
    if (key.section != "pipeline") key.erase_from(plain);
  }
  plain.erase("gpus");
  const std::int32_t pp = read_train_job(Field(plain), for_execution).parallel.pp;
  if (pp > 1) set_dotted_key(job, "parallel.pp", pp);
  return job;
}

/// 1F1B, GPipe, one chunk and a rule for cutting all describe a single stage too.
std::string key_that_needs_a_pipeline(const Choices& choices) {
  const auto all = [](const auto& items, const auto& test) {
    return !items.empty() && std::all_of(items.begin(), items.end(), test);
  };
  const auto is_cut = [](const Value& spec) { return spec.is_map() || (spec.is_list() && spec.size() > 0); };
  const auto is_special = [](const Value& name) {
    return !same_name(name.text(), "1f1b") && !same_name(name.text(), "gpipe");
  };
  if (all(choices.splits, is_cut)) return "pipeline.split_spec";
  if (all(choices.chunks, [](std::int64_t count) { return count > 1; })) return "pipeline.chunks";
  return all(choices.schedules, is_special) ? "pipeline.schedule" : "";
}

std::int64_t read_gpus(const Field& job) {
  if (job["gpus"]) return job["gpus"].integer(1, kMostGpus);
  std::int64_t count = 1;
  bool given = false;
  for (const std::string_view axis : {"dp", "tp", "pp", "cp"}) {
    const Field degree = job["parallel"][axis];
    if (degree.value().is_list()) job["gpus"].fail("missing; with a list of degrees, say how many GPUs there are");
    count *= degree.integer_or(1, 1, kMostGpus);
    if (count > kMostGpus) job["parallel"].fail("the limit is {} ranks", kMostGpus);
    given |= bool(degree);
  }
  if (!given) job["gpus"].fail("missing; say how many GPUs there are, as in gpus=64");
  return count;
}

template <typename Item>
void add_once(std::vector<Item>& items, const std::type_identity_t<Item>& item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
}

class ChoiceReader {
 public:
  ChoiceReader(Choices& choices, bool for_execution) : choices_(choices), for_execution_(for_execution) {}

  void read(const Key& key, const Field& field) {
    if (!field) return;
    const bool whole = key.name == "split_spec" && !lists_splits(field.value());
    const std::vector<Field> items = whole ? std::vector{field} : field.items();
    if (items.empty() && key.name != "split_spec") field.fail("an empty list leaves nothing to choose");
    if (items.size() > kMostChoices) field.fail("has {} choices; the limit is {}", items.size(), kMostChoices);
    if (items.size() == 1) choices_.pinned.push_back(key.dotted());
    for (const Field& item : items) {
      if (!item) field.fail("has an empty choice");
      add(key, item);
    }
  }

 private:
  /// Each choice is checked as it would be in a job of its own.
  TrainJob job_with(const Key& key, const Field& item) const {
    Value job = choices_.rest;
    set_dotted_key(job, key.dotted(), item.value());
    return read_train_job(Field(job), for_execution_);
  }

  void add(const Key& key, const Field& item) {
    Choices& to = choices_;
    if (key.name == "chunks") return add_once(to.chunks, item.integer(1, kMostPipelinePasses));
    if (key.name == "split_spec") return add_once(to.splits, item.value());
    if (key.name == "schedule") {
      read_schedule_file(item);
      return add_once(to.schedules, item.value());
    }
    const TrainJob job = job_with(key, item);
    const Parallelism& parallel = job.parallel;
    if (key.name == "recompute") return to.recompute.push_back(job.recompute);
    if (key.name == "sequence_parallel") return add_once(to.sequence_parallel, parallel.sequence_parallel);
    if (key.name == "offload") {
      add_once(to.offload, parallel.offload);
      if (item.value() == Value(true)) add_once(to.offload, Offload::kParameters);
      return;
    }
    const std::tuple<std::string_view, std::vector<std::int64_t>*, std::int64_t> numbers[] = {
        {"dp", &to.dp, parallel.dp},          {"tp", &to.tp, parallel.tp},       {"pp", &to.pp, parallel.pp},
        {"cp", &to.cp, parallel.cp},          {"ep", &to.ep, parallel.ep},       {"etp", &to.etp, parallel.etp},
        {"shard", &to.shard, parallel.shard}, {"zero", &to.zero, parallel.zero}, {"micro", &to.micro, job.batch.micro}};
    for (const auto& [name, list, number] : numbers) {
      if (name == key.name) add_once(*list, number);
    }
  }

  Choices& choices_;
  bool for_execution_;
};

/// Layouts compare only at one global batch. A job without one gets a sequence for each GPU.
void settle_batch(const Field& job, Choices& choices) {
  if (job["batch"]["global"]) return;
  set_dotted_key(choices.rest, "batch.global", choices.gpus);
  choices.notes.push_back(
      fmt::format("The job gives no batch.global, so it is {}: one sequence per GPU.", choices.gpus));
}

}  // namespace

bool Choices::is_pinned(std::string_view key) const {
  return std::find(pinned.begin(), pinned.end(), key) != pinned.end();
}

Choices read_choices(const Value& job, const std::vector<std::string>& free, bool for_execution) {
  const Field given(job);
  if (const JobKind& kind = job_kind(given); kind.plan != plan_train_job)
    given["kind"].fail("search finds layouts of training jobs, and this is a {} job", kind.name);
  for (const Key& key : kKeys) key.in(given);  // fails if a section is not a map
  // Not in an initialiser list, whose members GCC 12 can destroy twice when a later one throws.
  Choices choices;
  choices.rest = with_implied_pp(with_absolute_paths(job), for_execution);
  choices.gpus = read_gpus(Field(choices.rest));
  const Value open = without_freed(choices.rest, free);
  for (const Key& key : kKeys) key.erase_from(choices.rest);
  choices.rest.erase("gpus");
  choices.rest.erase("measured");  // of one layout
  settle_batch(given, choices);
  if (for_execution && !given["cluster"]) choices.rest.set("cluster", "local");
  if (for_execution && !given["framework"]) choices.rest.set("framework", "meshwright");
  // The usual framework trains every weight, so its layouts could not be exported.
  if (!for_execution && !given["framework"] && given["lora"]) choices.rest.set("framework", "deepspeed");
  choices.base = read_train_job(Field(choices.rest), for_execution);
  choices.base.bind_tensors = false;
  choices.supports = read_supports(choices.base.framework);

  ChoiceReader reader(choices, for_execution);
  for (const Key& key : kKeys) reader.read(key, key.in(Field(open)));
  if (choices.pp.empty()) choices.pipeline_key = key_that_needs_a_pipeline(choices);
  return choices;
}

}  // namespace meshwright::search
