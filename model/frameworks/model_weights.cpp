#include "model/frameworks/model_weights.h"

#include "model/base/units.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/selection.h"
#include "model/reshard/arrangement.h"

namespace meshwright {

TensorId ModelWeights::id_of(std::size_t layer, const Parameter& parameter, std::int64_t copy) const {
  if (parameter.tied) layer = 0;
  std::int64_t id = first_of_layer[layer];
  while (parameters[id]->name != parameter.name) id += parameters[id]->copies;
  return static_cast<TensorId>(id + copy);
}

WeightBlock ModelWeights::expert(std::size_t layer, const Parameter& parameter, std::int64_t index) const {
  const bool stacked = parameter.name.find('*') == std::string::npos;
  WeightBlock block{id_of(layer, parameter, stacked ? 0 : index), whole_region(parameter.shape)};
  if (stacked) block.region.front() = {{index, 1}};
  return block;
}

std::vector<DType> ModelWeights::dtypes_under(const Field& dtype) const {
  if (!dtype) return dtypes;
  const DType given = read_dtype(dtype);
  std::vector<DType> types = dtypes;
  for (std::size_t id = 0; id < types.size(); ++id) {
    const Tensor& tensor = tensors[id];
    if (parameters[id] == nullptr || !takes_blanket_cast(tensor.name, tensor.shape, types[id])) continue;
    const bool linear =
        parameters[id]->use == Parameter::Use::kMatmul && is_quantized_by_name(tensor.name, tensor.shape);
    if (linear || !is_float8(given)) types[id] = given;
  }
  return types;
}

void ModelWeights::add_scales(const std::vector<bool>& scaled) {
  ModelWeights with{field, network};
  const auto add = [&](Tensor tensor, DType dtype, const Parameter* parameter) {
    with.tensors.push_back(std::move(tensor));
    with.dtypes.push_back(dtype);
    with.parameters.push_back(parameter);
    with.scales.push_back(kNone);
  };
  for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
    const TensorId first = first_of_layer[layer], end = first_of_layer[layer + 1];
    const TensorId moved = with.first_of_layer.emplace_back(static_cast<TensorId>(with.tensors.size())) - first;
    for (TensorId id = first; id < end; ++id) add(tensors[id], dtypes[id], parameters[id]);
    for (TensorId id = first; id < end; ++id) {
      if (!scaled[id]) continue;
      with.scales[id + moved] = static_cast<TensorId>(with.tensors.size());
      add({tensors[id].name + std::string(kScaleSuffix), scales_shape(tensors[id].shape)}, DType::kFloat32, nullptr);
    }
  }
  with.first_of_layer.push_back(static_cast<TensorId>(with.tensors.size()));
  *this = std::move(with);
}

ModelWeights read_model_weights(const Field& model) {
  ModelWeights weights{model, read_network(model)};
  const Value& config = weights.network.config;
  const std::string& type = config[config.contains("dtype") ? "dtype" : "torch_dtype"].text();
  const DType usual = parse_dtype(type).value_or(DType::kBFloat16);
  for (const Layer& layer : weights.network.layers) {
    weights.first_of_layer.push_back(static_cast<TensorId>(weights.tensors.size()));
    for (const Parameter* parameter : layer.body->parts.parameters) {
      if (parameter->tied) continue;
      if (std::ssize(weights.tensors) + parameter->copies > kMostShards)
        model.fail("it has more than {} tensors", format_count(kMostShards));
      for (std::int64_t copy = 0; copy < parameter->copies; ++copy) {
        const Tensor& tensor =
            weights.tensors.emplace_back(Tensor{layer.full_name(*parameter, copy), parameter->shape});
        weights.dtypes.push_back(takes_blanket_cast(tensor.name, tensor.shape, usual) ? usual : DType::kFloat32);
        weights.parameters.push_back(parameter);
      }
    }
  }
  if (weights.tensors.empty()) model.fail("it has no parameters");
  weights.first_of_layer.push_back(static_cast<TensorId>(weights.tensors.size()));
  weights.scales.assign(weights.tensors.size(), kNone);
  return weights;
}

}  // namespace meshwright
