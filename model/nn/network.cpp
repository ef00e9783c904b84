#include "model/nn/network.h"

#include <algorithm>

#include "model/base/limits.h"

namespace meshwright {

LayerBody::LayerBody(nn::ModulePtr module) : root(std::move(module)) {
  parts.add(root);
  for (const Parameter* parameter : parts.parameters) {
    tied |= parameter->tied;
    if (!parameter->tied) (parameter->buffer ? buffers : parameters).push_back(*parameter);
  }
}

std::string Layer::full_name(const Parameter& parameter, std::int64_t copy) const {
  std::string own = parameter.name;
  if (const auto star = own.find('*'); star != std::string::npos) own.replace(star, 1, std::to_string(copy));
  return (prefix.empty() ? name : prefix) + "." + own;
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

std::int32_t Network::add(Layer layer) {
  if (std::find(bodies.rbegin(), bodies.rend(), layer.body) == bodies.rend()) bodies.push_back(layer.body);
  layer.parameters = layer.body->parameters;
  layers.push_back(std::move(layer));
  return static_cast<std::int32_t>(layers.size()) - 1;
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

std::int64_t Network::blocks() const { return std::ranges::count_if(layers, &Layer::is_block); }

std::int64_t Network::experts() const {
  for (const auto& body : bodies) {
    for (const Parameter& parameter : body->parameters) {
      if (parameter.experts > 0) return parameter.experts;
    }
  }
  return 0;
}

bool Network::shares_embedding() const {
  return std::ranges::any_of(bodies, [](const auto& body) { return body->tied; });
}

std::int64_t Network::parameter_count() const {
  std::int64_t count = 0;
  for (const Layer& layer : layers) count += layer.parameter_count();
  return count;
}

std::int64_t Network::active_parameter_count() const {
  std::int64_t count = 0;
  for (const Layer& layer : layers) {
    for (const Parameter& parameter : layer.parameters) count += parameter.active_elements();
  }
  return count;
}

std::string Network::lacks_kernels() const {
  if (is_language_model() && !runs) return fmt::format("{} models have no real kernels", type);
  for (const auto& body : bodies) {
    for (const nn::Module* module : body->parts.modules) {
      if (std::string reason = module->lacks_kernels(); !reason.empty()) return reason;
    }
  }
  return "";
}

}  // namespace meshwright
