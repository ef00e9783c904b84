#include "model/frameworks/model_layouts.h"

#include <deque>
#include <map>

#include "model/base/text.h"
#include "model/frameworks/common/arranger.h"

namespace meshwright {
namespace {

using namespace reshard;

struct NamedLayout {
  std::string name;
  std::unique_ptr<WeightLayout> (*make)(Arranger&, const PlanContext*);
};

const std::vector<NamedLayout>& layouts() {
  static const std::vector<NamedLayout> kLayouts = {
      {"hf", hugging_face_layout}, {"fsdp2", fsdp2_layout},   {"megatron", megatron_layout},
      {"vllm", vllm_layout},       {"sglang", sglang_layout}, {"meshwright", training_layout},
  };
  return kLayouts;
}

const NamedLayout& layout_named(const Field& name) { return layouts()[name.choice(model_layout_names())]; }

/// Sets of layers, of which those in one have the same parameters, types and sites.
std::vector<std::vector<std::size_t>> alike_layers(const ModelWeights& weights, const std::vector<ModelSide>& sides,
                                                   const std::vector<std::unique_ptr<WeightLayout>>& layouts,
                                                   bool in_series) {
  std::vector<std::vector<std::size_t>> sets;
  std::map<std::string, std::size_t> known;
  for (std::size_t index = 0; index < weights.network.layers.size(); ++index) {
    const Layer& layer = weights.network.layers[index];
    // A checkpoint may lack the base model's prefix, and its tensors then keep the names that they have there.
    const TensorId first = weights.first_of_layer[index];
    const bool named =
        first < weights.first_of_layer[index + 1] && weights.tensors[first].name.starts_with(prefix_of(layer));
    std::string key = in_series && layer.is_block() && named ? "" : std::to_string(index);
    for (const Parameter* parameter : layer.body->parts.parameters) {
      key += parameter->name + format_shape(parameter->shape);
      for (const TensorSharding::Section& section : parameter->sharding.sections)
        key += fmt::format("/{}", section.heads);
    }
    for (std::size_t side = 0; side < sides.size(); ++side) {
      key += fmt::format(" {} ", layouts[side]->site_of(index).number);
      for (TensorId id = first; id < weights.first_of_layer[index + 1]; ++id)
        key += static_cast<char>(sides[side].dtypes[id]);
    }
    const auto [set, fresh] = known.try_emplace(key, sets.size());
    (fresh ? sets.emplace_back() : sets[set->second]).push_back(index);
  }
  return sets;
}

void add_layers(Arranger& arranger, WeightLayout& layout, const std::vector<std::size_t>& layers) {
  Arrangement& result = arranger.result;
  const std::size_t first = result.locals.size();
  layout.add_layer(layers.front());
  if (layers.size() == 1) return;
  Series series;
  for (const std::size_t layer : layers) {
    series.tensor_steps.push_back(arranger.weights.first_of_layer[layer] -
                                  arranger.weights.first_of_layer[layers.front()]);
    series.names.push_back(layout.site_of(layer).prefix);
    series.names.back().pop_back();
  }
  const std::string& own = series.names.front();
  for (LocalTensor& local : std::span(result.locals).subspan(first)) {
    local.name.replace(0, own.size(), "*");
    local.series = static_cast<std::int32_t>(result.series.size());
  }
  result.series.push_back(std::move(series));
}

}  // namespace

std::vector<std::string> model_layout_names() {
  std::vector<std::string> names;
  for (const NamedLayout& layout : layouts()) names.push_back(layout.name);
  return names;
}

bool names_model_layout(const Field& side) { return side.value().is_map() && (side["layout"] || side["parallel"]); }

std::vector<Arrangement> arrange_model(const ModelWeights& weights, const std::vector<ModelSide>& sides, bool in_series,
                                       const PlanContext* context) {
  std::deque<Arranger> arrangers;
  std::vector<std::unique_ptr<WeightLayout>> layouts;
  for (const ModelSide& side : sides) {
    Arranger& arranger = arrangers.emplace_back(weights, side.keys, side.dtypes);
    const NamedLayout& named = layout_named(side.keys["layout"]);
    layouts.push_back(named.make(arranger, context));
    arranger.result.description = fmt::format("{} on ranks {}", named.name, format_ranges(arranger.ranks()));
  }
  const std::vector<std::vector<std::size_t>> sets = alike_layers(weights, sides, layouts, in_series);
  std::vector<Arrangement> arranged;
  for (std::size_t side = 0; side < sides.size(); ++side) {
    for (const std::vector<std::size_t>& layers : sets) add_layers(arrangers[side], *layouts[side], layers);
    arranged.push_back(std::move(arrangers[side].result));
  }
  return arranged;
}

}  // namespace meshwright
