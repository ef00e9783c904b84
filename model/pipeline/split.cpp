#include "model/pipeline/split.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/pipeline/balance.h"

namespace meshwright {
namespace {

using Layers = std::vector<SplitLayer>;
using Indices = std::vector<std::int32_t>;
using Role = SplitLayer::Role;

const std::vector<std::string> kRuleNames = {"balanced", "even", "slots", "threshold"};

std::int32_t count_of(const Layers& layers) { return static_cast<std::int32_t>(layers.size()); }

template <typename Test>
Indices layers_where(const Layers& layers, Test test) {
  Indices found;
  for (std::int32_t i = 0; i < count_of(layers); ++i) {
    if (test(layers[i])) found.push_back(i);
  }
  return found;
}

Indices blocks_of(const Layers& layers) {
  return layers_where(layers, [](const SplitLayer& layer) { return layer.role == Role::kBlock; });
}

/// The name without its last part, if that is a number.
std::string_view container_of(std::string_view name) {
  const std::size_t dot = name.find_last_not_of("0123456789");
  return dot != std::string_view::npos && dot + 1 < name.size() && name[dot] == '.' ? name.substr(0, dot) : name;
}

/// The layer of that name, or the numbered layers below it.
Indices matching(const Layers& layers, std::string_view name) {
  return layers_where(layers,
                      [&](const SplitLayer& layer) { return layer.name == name || container_of(layer.name) == name; });
}

/// Lists a run of numbered layers by its ends.
[[noreturn]] void fail_unknown(const Field& field, std::string_view name, const Layers& layers) {
  std::vector<std::string> runs;
  std::vector<std::string> names;
  for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    const std::string_view container = container_of(layers[first].name);
    while (last + 1 < layers.size() && container_of(layers[last + 1].name) == container) ++last;
    runs.push_back(layers[first].name + (last > first ? " to " + layers[last].name : ""));
    names.emplace_back(container);
  }
  const std::string near = suggest(container_of(name), names);
  const bool helps =
      near.starts_with("did you mean") && std::count(names.begin(), names.end(), container_of(name)) == 0;
  field.fail("no layer is named '{}'; the layers are {}{}", name, join(runs, ", "), helps ? "; " + near : "");
}

Indices required_match(const Layers& layers, const std::string& name, const Field& field) {
  Indices found = matching(layers, name);
  if (found.empty()) fail_unknown(field, name, layers);
  return found;
}

/// Where a stage may start, then the number of layers. Minor layers ahead of the blocks stay with the layer before
/// them, and the others with the layer after.
Indices unit_starts(const Layers& layers) {
  Indices starts;
  std::int32_t after_last = 0;
  bool past_a_block = false;
  for (std::int32_t i = 0; i < count_of(layers); ++i) {
    if (layers[i].role == Role::kMinor) continue;
    starts.push_back(starts.empty() || past_a_block ? after_last : i);
    past_a_block = past_a_block || layers[i].role == Role::kBlock;
    after_last = i + 1;
  }
  starts.push_back(count_of(layers));
  return starts;
}

std::optional<std::int32_t> find_idle_stage(const Layers& layers, const Indices& cuts) {
  for (std::int32_t stage = 0; stage + 1 < std::ssize(cuts); ++stage) {
    const auto works = [](const SplitLayer& layer) { return layer.role != Role::kMinor; };
    if (std::none_of(layers.begin() + cuts[stage], layers.begin() + cuts[stage + 1], works)) return stage;
  }
  return std::nullopt;
}

/// Running totals of equal shares, the first taking the remainder: 0, ..., `count`.
Indices even_totals(std::size_t count, std::int32_t stages) {
  const auto whole = static_cast<std::int32_t>(count);
  Indices totals;
  for (std::int32_t stage = 0; stage <= stages; ++stage) {
    totals.push_back(whole / stages * stage + std::min(stage, whole % stages));
  }
  return totals;
}

/// Each stage ends with the last of its share of the `counted` layers, of which there is at least one.
Indices cut_by_totals(const Layers& layers, const Indices& counted, Indices totals) {
  for (std::int32_t& total : totals) total = total == 0 ? counted.front() : counted[total - 1] + 1;
  totals.front() = 0;
  totals.back() = count_of(layers);
  return totals;
}

Indices cut_at_units(const Indices& units, Indices chosen) {
  for (std::int32_t& unit : chosen) unit = units[unit];
  return chosen;
}

Indices cut_balanced(const Layers& layers, const Indices& units, std::int32_t stages) {
  std::vector<double> costs(units.size() - 1);
  for (std::size_t unit = 0; unit < costs.size(); ++unit) {
    for (std::int32_t i = units[unit]; i < units[unit + 1]; ++i) costs[unit] += layers[i].cost;
  }
  return cut_at_units(units, balance_runs(costs, stages));
}

/// nanotron's main branch goes on past a threshold that a layer meets exactly. Its published runs' times and memory
/// show that they stopped there, and we follow the runs.
Indices cut_at_thresholds(const Layers& layers, std::int32_t stages) {
  double total = 0;
  for (const SplitLayer& layer : layers) total += layer.cost;
  Indices cuts = {0};
  double running = 0;
  for (std::int32_t i = 0; i < count_of(layers) && std::ssize(cuts) < stages; ++i) {
    running += layers[i].cost;
    if (running > total * static_cast<double>(cuts.size()) / stages * (1 - 1e-12)) cuts.push_back(i + 1);
  }
  cuts.resize(stages + 1, count_of(layers));
  return cuts;
}

/// Moves cuts back from the end until the last stages have a unit each. The first stages, which hold the most
/// activations, stay as they are.
Indices fill_last_stages(Indices cuts, const Indices& units) {
  auto unit = units.end() - 1;
  for (auto cut = cuts.rbegin() + 1; cut + 1 != cuts.rend() && unit != units.begin() && *cut > *--unit; ++cut)
    *cut = *unit;
  return cuts;
}

Indices cut_by_rule(const Layers& layers, std::int32_t stages, StageRule rule) {
  const Indices units = unit_starts(layers);
  const Indices blocks = blocks_of(layers);
  Indices cuts;
  if (rule == StageRule::kEven && !blocks.empty())
    cuts = cut_by_totals(layers, blocks, even_totals(blocks.size(), stages));
  if (rule == StageRule::kSlots) cuts = cut_at_units(units, even_totals(units.size() - 1, stages));
  if (rule == StageRule::kThreshold) cuts = fill_last_stages(cut_at_thresholds(layers, stages), units);
  return cuts.empty() || find_idle_stage(layers, cuts) ? cut_balanced(layers, units, stages) : cuts;
}

Indices cut_by_names(const Layers& layers, std::int32_t stages, const Field& spec) {
  std::set<std::int32_t> named;
  for (const Field& name : spec.items()) {
    for (const std::int32_t layer : required_match(layers, name.text(), name)) named.insert(layer);
  }
  if (std::ssize(named) < stages) {
    spec.fail("matches {}, too few for {}", format_count(std::ssize(named), "layer"), format_count(stages, "stage"));
  }
  return cut_by_totals(layers, {named.begin(), named.end()}, even_totals(named.size(), stages));
}

Indices cut_by_counts(const Layers& layers, std::int32_t stages, const Field& spec) {
  const Indices blocks = blocks_of(layers);
  const std::vector<Field> counts = spec.items();
  if (std::ssize(counts) != stages) {
    spec.fail("has {}, but there are {} (pipeline ranks times chunks)", format_count(std::ssize(counts), "count"),
              format_count(stages, "stage"));
  }
  Indices totals = {0};
  for (const Field& count : counts)
    totals.push_back(totals.back() + static_cast<std::int32_t>(count.integer(0, 100'000)));
  if (blocks.empty() || totals.back() != std::ssize(blocks)) {
    spec.fail("the counts sum to {}, but the model has {}", totals.back(), format_count(std::ssize(blocks), "block"));
  }
  return cut_by_totals(layers, blocks, totals);
}

Indices cut_at_points(const Layers& layers, std::int32_t stages, const Field& spec) {
  std::set<std::int32_t> cuts = {0, count_of(layers)};
  const std::vector<Field> points = spec.entries();
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Indices named = required_match(layers, spec.value().keys()[i], points[i]);
    const std::string side = lower(points[i].text());
    const bool end = side == "end" || side == "splitpoint.end";
    if (!end && side != "beginning" && side != "splitpoint.beginning") {
      points[i].fail("expected BEGINNING or END, found '{}'", points[i].text());
    }
    const std::int32_t cut = end ? named.back() + 1 : named.front();
    if (cut == 0 || cut == count_of(layers)) points[i].fail("no layer comes {} it", end ? "after" : "before");
    cuts.insert(cut);
  }
  if (std::ssize(cuts) != stages + 1) {
    spec.fail("makes {}, but {} (pipeline ranks times chunks) take {}", format_count(std::ssize(cuts) - 2, "cut"),
              format_count(stages, "stage"), stages - 1);
  }
  return {cuts.begin(), cuts.end()};
}

std::optional<StageRule> named_rule(const Layers& layers, const Value& spec) {
  if (!spec.is_text() || !matching(layers, spec.text()).empty()) return std::nullopt;
  for (std::size_t i = 0; i < kRuleNames.size(); ++i) {
    if (same_name(kRuleNames[i], spec.text())) return static_cast<StageRule>(i);
  }
  return std::nullopt;
}

}  // namespace

StageRule read_stage_rule(const Field& field) { return static_cast<StageRule>(field.choice(kRuleNames)); }

std::vector<std::int32_t> split_stages(const Layers& layers, std::int32_t stages, const Field& split_spec,
                                       StageRule rule) {
  const std::int64_t most = std::ssize(unit_starts(layers)) - 1;
  if (most == 0 && stages == 1) return {0, count_of(layers)};
  if (stages > most) {
    split_spec.fail("{} (pipeline ranks times chunks) would leave some with nothing to do; the model fills at most {}",
                    format_count(stages, "stage"), std::max<std::int64_t>(most, 1));
  }
  const Value& spec = split_spec.value();
  if (!split_spec || (spec.is_list() && spec.size() == 0)) return cut_by_rule(layers, stages, rule);
  if (const std::optional<StageRule> named = named_rule(layers, spec)) return cut_by_rule(layers, stages, *named);

  Indices cuts = spec.is_map()                                    ? cut_at_points(layers, stages, split_spec)
                 : split_spec.items().front().value().is_number() ? cut_by_counts(layers, stages, split_spec)
                                                                  : cut_by_names(layers, stages, split_spec);
  if (const auto idle = find_idle_stage(layers, cuts)) split_spec.fail("leaves stage {} with nothing to do", *idle);
  return cuts;
}

std::vector<std::int32_t> read_global_spec(const Layers& layers, const Field& global_spec) {
  std::set<std::int32_t> named;
  for (const Field& entry : global_spec.items()) {
    const std::string name = entry.text();
    const Indices found = required_match(layers, name, entry);
    const auto exact = std::find_if(found.begin(), found.end(), [&](std::int32_t i) { return layers[i].name == name; });
    if (exact == found.end()) entry.fail("'{}' holds layers; name one, such as {}", name, layers[found.front()].name);
    named.insert(*exact);
  }
  return {named.begin(), named.end()};
}

}  // namespace meshwright
