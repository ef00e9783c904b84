#include "model/nn/config/family.h"

#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright::nn {

#define MESHWRIGHT_FAMILY(name) void add_##name(Families& all);
#include "families.inc"
#undef MESHWRIGHT_FAMILY

namespace {

/// What other programs call a size.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {{"n_layer", "num_hidden_layers"},
                                                                         {"n_layers", "num_hidden_layers"},
                                                                         {"num_layers", "num_hidden_layers"},
                                                                         {"n_embd", "hidden_size"},
                                                                         {"d_model", "hidden_size"},
                                                                         {"dim", "hidden_size"},
                                                                         {"n_head", "num_attention_heads"},
                                                                         {"n_heads", "num_attention_heads"},
                                                                         {"num_heads", "num_attention_heads"},
                                                                         {"n_kv_heads", "num_key_value_heads"},
                                                                         {"num_query_groups", "num_key_value_heads"},
                                                                         {"n_inner", "intermediate_size"},
                                                                         {"ffn_hidden_size", "intermediate_size"},
                                                                         {"n_positions", "max_position_embeddings"}};

Value defaults_of(const Family& family) { return parse_document(fmt::format("{{{}}}", family.defaults), {}); }

bool is_off(const Value& value) {
  if (value.is_list() || value.is_map()) return value.size() == 0;
  return value.is_null() || (value.is_number() ? value.number() == 0 : !value.is_text() && !value.flag());
}

bool is_of_any_family(const std::string& key) {
  return std::ranges::any_of(families(), [&](const Family& family) {
    Config plain(Value::map(), defaults_of(family), {}, "");
    family.read(plain);
    return std::ranges::any_of(plain.known(), [&](const std::string& name) { return same_name(name, key); });
  });
}

/// A key of another family only gets a note, since transformers too takes it and does nothing.
void refuse_misspelt_key(const Config& config, const std::string& key) {
  const Field field = config.whole()[key];
  for (const auto& [other, ours] : kOtherNames) {
    if (same_name(key, other)) field.fail("unknown key; did you mean '{}'?", ours);
  }
  if (!is_of_any_family(key)) field.fail("unknown key; {}", suggest(key, config.known()));
}

/// The one that leaves the fewest keys unread; then the one whose name begins most alike.
const Family& nearest_family(const Value& given, std::string_view type) {
  const Family* nearest = &families().front();
  std::tuple<std::size_t, std::ptrdiff_t, bool, std::size_t> least = {given.size() + 1, 0, true, 0};
  for (const Family& family : families()) {
    const std::string_view name = family.types.front();
    Config config(given, defaults_of(family), {}, "");
    try {
      family.read(config);
    } catch (const InputError&) {
      continue;  // the override would not work
    }
    const std::ptrdiff_t alike = std::ranges::mismatch(type, name).in1 - type.begin();
    const std::tuple distance(config.unread().size() + config.notes().size(), alike > 2 ? -alike : 0, name != "llama",
                              family.defaults.size());
    if (distance < least) std::tie(least, nearest) = std::pair(distance, &family);
  }
  return *nearest;
}

const Family& find_family(const Field& config) {
  const Field type = config["model_type"];
  const std::string given = word_of(type);
  for (const Family& family : families()) {
    if (std::ranges::any_of(family.types, [&](std::string_view name) { return same_name(name, given); })) return family;
  }
  const std::string_view nearest = nearest_family(config.value(), given).types.front();
  type.fail(
      "{}. The nearest family is {}, which {}={} would use. Any other network can be given layer by layer, as model: "
      "{{layers: [...]}}",
      type ? fmt::format("unknown type '{}'", given) : "missing", nearest, type.key(), nearest);
}

void check_size(const Network& network, const Field& config) {
  double total = 0;
  for (const Layer& layer : network.layers) total += static_cast<double>(layer.parameter_count());
  if (total > kMostParameters) config.fail("{:.3g} parameters are too many; the limit is {:g}", total, kMostParameters);
}

}  // namespace

const Families& families() {
  static const Families kAll = [] {
    Families all;
#define MESHWRIGHT_FAMILY(name) add_##name(all);
#include "families.inc"  // NOLINT(readability-duplicate-include)
#undef MESHWRIGHT_FAMILY
    return all;
  }();
  return kAll;
}

Network read_config(const Value& given, const std::vector<std::string>& typed, const std::string& key) {
  const Family& family = find_family(Field(given, key));
  Config config(given, defaults_of(family), typed, key);
  Network network = family.read(config);
  check_size(network, config.whole());
  network.name = network.type = family.types.front();
  network.runs = family.runs;
  network.config = config.settled();
  network.notes = config.notes();
  std::vector<std::string> left_out;
  for (const std::string& name : config.unread()) {
    if (config.is_typed(name)) refuse_misspelt_key(config, name);
    if (!is_off(given[name])) left_out.push_back(printable(name));
  }
  if (!left_out.empty()) {
    network.notes.push_back(
        fmt::format("The {} family does not model these keys of the config, so they change nothing: {}.", network.type,
                    join(left_out, ", ")));
  }
  return network;
}

}  // namespace meshwright::nn
