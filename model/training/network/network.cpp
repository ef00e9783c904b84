#include "model/training/network/network.h"

#include <algorithm>

#include "model/base/limits.h"

namespace meshwright {

std::int64_t Parameter::elements() const { return copies * meshwright::elements(shape); }

const Parameter* Layer::find(Parameter::Role role, bool bias) const {
  for (const Parameter& parameter : parameters) {
    if (parameter.role == role && parameter.bias == bias) return &parameter;
  }
  return nullptr;
}

std::string Layer::full_name(const Parameter& parameter, std::int64_t copy) const {
  std::string own = parameter.name;
  if (const auto star = own.find('*'); star != std::string::npos) own.replace(star, 1, std::to_string(copy));
  return name + "." + own;
}

std::int64_t Layer::parameter_count() const {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters) count += parameter.elements();
  return count;
}

Shape Layer::output_shape(std::int64_t micro, std::int64_t seq) const {
  Shape shape;
  double total = 1;
  for (const Extent& extent : output) {
    const std::int64_t unit = extent.of == Extent::Of::kMicro ? micro : extent.of == Extent::Of::kSeq ? seq : 1;
    total *= static_cast<double>(unit) * static_cast<double>(extent.times);
    if (total > static_cast<double>(limits::kTensorBytes)) {
      throw InputError("the output of layer {} is too large at batch.micro {} and batch.seq {}", name, micro, seq);
    }
    shape.push_back(unit * extent.times);
  }
  return shape;
}

std::optional<std::int32_t> Network::find_layer(std::string_view layer_name) const {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].name == layer_name) return static_cast<std::int32_t>(i);
  }
  return std::nullopt;
}

std::vector<std::string> Network::layer_names() const {
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const Layer& layer : layers) names.push_back(layer.name);
  return names;
}

std::int64_t Network::parameter_count() const {
  std::int64_t count = 0;
  for (const Layer& layer : layers) count += layer.parameter_count();
  return count;
}

std::int64_t Network::active_parameter_count() const {
  if (!transformer || !transformer->experts) return parameter_count();
  const std::int64_t visited = transformer->experts->per_token;
  std::int64_t count = 0;
  for (const Layer& layer : layers) {
    for (const Parameter& parameter : layer.parameters) {
      count += std::min(parameter.copies, visited) * elements(parameter.shape);
    }
  }
  return count;
}

}  // namespace meshwright
