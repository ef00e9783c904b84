#include "model/frameworks/model_layouts.h"

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/checkpoint.h"
#include "model/frameworks/common/arranger.h"

namespace meshwright {
namespace {

using reshard::Arranger;

void arrange_hugging_face(Arranger& arranger) {
  const int copies = arranger.read_degrees({"dp"}).dp;
  arranger.add_everywhere({{{copies}, arranger.ranks()}, {Placement::replicate()}});
}

/// With `shard`, each run of that many ranks holds a copy of the model.
void arrange_fsdp2(Arranger& arranger) {
  const reshard::Degrees degrees = arranger.read_degrees({"dp", "shard"});
  if (degrees.shard == 0) return arranger.add_everywhere({{{degrees.dp}, arranger.ranks()}, {Placement::shard(0)}});
  arranger.require_divisible("shard", degrees.shard, degrees.dp, "ranks");
  const Mesh mesh{{degrees.dp / degrees.shard, degrees.shard}, arranger.ranks()};
  arranger.add_everywhere({mesh, {Placement::replicate(), Placement::shard(0)}});
}

}  // namespace

TensorId ModelWeights::id_of(std::size_t layer, const Parameter& parameter, std::int64_t copy) const {
  std::int64_t id = first_of_layer[layer] + copy;
  for (const Parameter& earlier : network.layers[layer].parameters) {
    if (earlier.name == parameter.name) break;
    id += earlier.copies;
  }
  return static_cast<TensorId>(id);
}

ModelWeights read_model_weights(const Field& model) {
  ModelWeights weights{model, read_network(model)};
  for (const Layer& layer : weights.network.layers) {
    weights.first_of_layer.push_back(static_cast<TensorId>(weights.tensors.size()));
    for (const Parameter& parameter : layer.parameters) {
      if (std::ssize(weights.tensors) + parameter.copies > kMostShards) {
        model.fail("it has more than {} tensors", format_count(kMostShards));
      }
      for (std::int64_t copy = 0; copy < parameter.copies; ++copy) {
        weights.tensors.push_back({layer.full_name(parameter, copy), parameter.shape});
      }
    }
  }
  if (weights.tensors.empty()) model.fail("it has no parameters");
  const Value& config = weights.network.config;
  const std::string& type = config[config.contains("dtype") ? "dtype" : "torch_dtype"].text();
  weights.dtypes.assign(weights.tensors.size(), parse_dtype(type).value_or(DType::kBFloat16));
  return weights;
}

void use_stored_weights(ModelWeights& weights, const Checkpoint& checkpoint, const Field& field) {
  for (std::size_t index = 0; Tensor & tensor : weights.tensors) {
    const StoredTensor* stored = checkpoint.find(tensor.name);
    if (stored == nullptr) stored = checkpoint.find(tensor.name.substr(tensor.name.find('.') + 1));
    if (stored == nullptr) field.fail("it lacks {}, which {} has", tensor.name, weights.network.name);
    if (stored->shape != tensor.shape) {
      field.fail("{} is {} here, and {} in {}", stored->name, format_shape(stored->shape), format_shape(tensor.shape),
                 weights.network.name);
    }
    if (!stored->foreign_type.empty())
      field.fail("{} is {}, which is no weight's type", stored->name, stored->foreign_type);
    tensor.name = stored->name;
    tensor.source = checkpoint.path;
    weights.dtypes[index++] = stored->dtype;
  }
}

bool names_model_layout(const Field& side) { return side.value().is_map() && (side["layout"] || side["parallel"]); }

Arrangement arrange_model(const ModelWeights& weights, const Field& side, const PlanContext* context) {
  Arranger arranger(weights, side);
  const std::vector<std::string> names = {"hf", "fsdp2", "megatron", "vllm", "meshwright"};
  const std::string& name = names[side["layout"].choice(names)];
  if (name == "hf") arrange_hugging_face(arranger);
  if (name == "fsdp2") arrange_fsdp2(arranger);
  if (name == "megatron") arrange_megatron(arranger);
  if (name == "vllm") arrange_vllm(arranger);
  if (name == "meshwright") arrange_training(arranger, context);
  arranger.result.description = fmt::format("{} on ranks {}", name, format_ranges(arranger.ranks()));
  return std::move(arranger.result);
}

}  // namespace meshwright
