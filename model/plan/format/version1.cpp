#include "model/plan/format/version1.h"

#include <algorithm>

#include "model/base/record.h"

namespace meshwright {
namespace {

struct FieldKeys {
  std::optional<double> fragmentation, cached_bytes;
  std::optional<std::int64_t> overhead_bytes, first_step, steps, steps_of_tokens;
  std::string timed_only, index_digest;
  Named<Shape> arrays;
  Named<Value> save;
  std::optional<Named<std::string>> items;
  std::vector<std::string> stored_names, unused;

  static void fields(auto& self, auto&& f) {
    f("fragmentation", self.fragmentation);
    f("overhead_bytes", self.overhead_bytes);
    f("cached_bytes", self.cached_bytes);
    f("first_step", self.first_step);
    f("steps", self.steps);
    f("steps_of_tokens", self.steps_of_tokens);
    f("timed_only", self.timed_only, kIfAny);
    f("save", self.save, kIfAny);
    f("items", self.items);
    f("arrays", self.arrays, kIfAny);
    f("stored_names", self.stored_names, kIfAny);
    f("unused", self.unused, kIfAny);
    f("index_digest", self.index_digest, kIfAny);
  }
};

std::optional<std::int64_t> if_positive(std::int64_t count) { return count > 0 ? std::optional(count) : std::nullopt; }

}  // namespace

Value plan_keys(const Plan& plan) {
  FieldKeys keys{.first_step = if_positive(plan.stepping.first_step),
                 .steps = if_positive(plan.stepping.steps),
                 .steps_of_tokens = if_positive(plan.stepping.input_steps),
                 .timed_only = plan.timed_only,
                 .index_digest = plan.source_digest,
                 .unused = plan.unused};
  if (plan.memory != MemoryProfile()) {
    keys.fragmentation = plan.memory.fragmentation;
    keys.overhead_bytes = plan.memory.overhead_bytes;
    keys.cached_bytes = plan.memory.cached_bytes;
  }
  for (const auto& [buffer, inner_shape] : plan.arrays) keys.arrays.emplace_back(buffer, inner_shape);
  for (const auto& [name, content] : plan.extras.documents) keys.save.emplace_back(name, content);
  if (!plan.source_digest.empty()) {
    keys.items.emplace();
    for (const auto& [name, stored_name] : plan.extras.items) keys.items->emplace_back(name, stored_name);
  }
  if (std::ranges::any_of(plan.tensors, [](const Tensor& tensor) { return !tensor.stored_name.empty(); })) {
    for (const Tensor& tensor : plan.tensors) keys.stored_names.push_back(tensor.name_in_source());
  }
  Value all = plan.description.empty() ? Value::map() : plan.description.value();
  all.merge(to_value(keys));
  return all;
}

void upgrade_version1(Plan& plan, const Source& source) {
  Value facts = plan.description.value();
  facts.locate(std::make_shared<Source>(source), 0);
  const Field root(facts, "facts");
  FieldKeys keys;
  std::vector<std::string> taken;
  record::read_members([&](std::string_view key) { return root[taken.emplace_back(key)]; }, keys);

  const std::int64_t programs = std::max<std::int64_t>(1, std::ssize(plan.programs));
  const std::int64_t stages = root["layout"]["parallel"]["pp"].integer_or(programs, 1, programs);
  plan.memory = {keys.fragmentation.value_or(0), keys.overhead_bytes.value_or(0), keys.cached_bytes.value_or(0),
                 static_cast<std::int32_t>(programs / stages)};
  plan.stepping = {keys.first_step.value_or(0), keys.steps.value_or(0), keys.steps_of_tokens.value_or(0)};
  for (const auto& [buffer, inner_shape] : keys.arrays) plan.arrays.push_back({buffer, inner_shape});
  for (const auto& [name, content] : keys.save) plan.extras.documents.push_back({name, content});
  for (const auto& [name, stored_name] : keys.items.value_or(Named<std::string>()))
    plan.extras.items.push_back({name, stored_name});
  for (std::size_t i = 0; i < std::min(keys.stored_names.size(), plan.tensors.size()); ++i) {
    if (keys.stored_names[i] != plan.tensors[i].name) plan.tensors[i].stored_name = keys.stored_names[i];
  }
  plan.source_digest = keys.index_digest;
  plan.timed_only = keys.timed_only;
  plan.unused = keys.unused;
  for (const std::string& key : taken) facts.erase(key);
  plan.description = AnyRecord(std::move(facts));
}

}  // namespace meshwright
