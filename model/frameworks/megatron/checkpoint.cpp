#include "model/frameworks/megatron/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/pickle_writer.h"
#include "model/checkpoint/formats/torch.h"
#include "model/checkpoint/formats/torch_archive.h"
#include "model/frameworks/megatron/parameters.h"
#include "model/nn/modules/attention.h"

namespace meshwright {
namespace {

constexpr std::string_view kLayers = "decoder.layers.", kEmbedding = "embedding.word_embeddings.weight";
constexpr std::string_view kExperts = "mlp.experts.";

/// One layer's tensor, under its names below the layer's.
PackedTensor pack(const ModelWeights& weights, std::size_t layer, const MegatronParameter& parameter, bool local) {
  const Parameter& first = *parameter.parts.front();
  PackedTensor packed{{parameter.name, parameter.local_key, parameter.local_name}, first.shape};
  if (local) std::swap(packed.names[0], packed.names[1]);
  const bool apart = first.name.find('*') != std::string::npos;
  for (std::size_t i = 1; i < parameter.parts.size(); ++i) packed.shape.front() += parameter.parts[i]->shape.front();
  packed.padded = first.sharding && first.sharding.sections.front().vocabulary;
  if (first.experts > 0) {
    if (apart) packed.shape.insert(packed.shape.begin(), first.experts);
    for (std::string& name : packed.names) name.insert(kExperts.size(), "experts.");
    for (std::int64_t expert = 0; expert < first.experts; ++expert) {
      for (const Parameter* part : parameter.parts) packed.blocks.push_back(weights.expert(layer, *part, expert));
    }
  } else if (parameter.groups > 0) {
    packed.blocks = rows_by_group(weights, layer, parameter);
  } else {
    for (const Parameter* part : parameter.parts)
      packed.blocks.push_back({weights.id_of(layer, *part), whole_region(part->shape)});
  }
  return packed;
}

/// What torch.save wrote of the run's arguments: common.pt, or from release 0.20 an item.
void visit_common_state(const Checkpoint& checkpoint, const std::function<void(const Pickle::Object&)>& visit) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(checkpoint.folder, ignored)) return;
  LocalFolder folder(checkpoint.folder);
  std::string name = "common.pt";
  Interval range{0, folder.size(name).value_or(0)};
  for (const StoredItem& item : checkpoint.items) {
    if (item.name.starts_with("common_state/"))
      std::tie(name, range) = std::pair(checkpoint.files[item.file].name, item.extent);
  }
  if (range.size == 0 || !folder.size(name)) return;
  blaming_file(folder.path_of(name), [&] {
    FileWindow window(folder, name, folder.size(name).value_or(0));
    Checkpoint unused;
    const TorchArchive archive(window, range, unused, 0);
    visit(archive.root().is_dict() ? archive.root() : archive.root()[0]);
  });
}

}  // namespace

std::optional<MegatronNaming> find_megatron_naming(const std::vector<std::string>& names) {
  std::optional<MegatronNaming> naming;
  for (const std::string& name : names) {
    // An optimiser's state has the same names behind a longer prefix.
    if (!name.ends_with(kEmbedding) || name.find("optimizer.") != std::string::npos) continue;
    if (!naming || name.size() - kEmbedding.size() < naming->prefix.size())
      naming = {name.substr(0, name.size() - kEmbedding.size())};
  }
  if (!naming) return std::nullopt;
  const auto has = [&](const std::string& start) {
    return std::any_of(names.begin(), names.end(), [&](const std::string& name) { return name.starts_with(start); });
  };
  // Some Hugging Face models, such as ChatGLM, name their embedding as Megatron does.
  if (!has(fmt::format("{}{}", naming->prefix, kLayers))) return std::nullopt;
  naming->stacked = !has(fmt::format("{}{}0.", naming->prefix, kLayers));
  return naming;
}

bool megatron_stacks_layers(const ModelWeights& weights) {
  std::set<std::vector<std::pair<std::string, Shape>>> kinds;
  for (const Layer& layer : weights.network.layers) {
    if (!layer.is_block()) continue;
    std::vector<std::pair<std::string, Shape>> kind;
    for (const Parameter* parameter : layer.body->parts.parameters)
      kind.emplace_back(parameter->name, parameter->shape);
    kinds.insert(std::move(kind));
  }
  return kinds.size() == 1;
}

std::vector<PackedTensor> megatron_tensors(const ModelWeights& weights, const MegatronNaming& naming) {
  if (naming.stacked && !megatron_stacks_layers(weights))
    weights.field.fail("its layers differ, so Megatron cannot have stacked them");
  std::vector<PackedTensor> tensors;
  std::map<std::string, std::size_t> stacks;
  std::int64_t block = 0;
  for (std::size_t index = 0; index < weights.network.layers.size(); ++index) {
    const Layer& layer = weights.network.layers[index];
    const bool stacked = layer.is_block() && naming.stacked;
    std::string prefix = naming.prefix;
    if (layer.is_block()) prefix += stacked ? std::string(kLayers) : fmt::format("{}{}.", kLayers, block++);
    for (const MegatronParameter& parameter : megatron_parameters(layer)) {
      if (parameter.foreign)
        weights.field.fail("Megatron's form of {} is not known", layer.full_name(*parameter.parts.front()));
      if (parameter.parts.front()->tied) continue;
      PackedTensor packed = pack(weights, index, parameter, naming.local);
      for (std::string& name : packed.names) name.insert(0, prefix);
      if (stacked) packed.shape.insert(packed.shape.begin(), 1);
      const auto [stack, fresh] = stacks.try_emplace(packed.names.front(), tensors.size());
      if (fresh) {
        tensors.push_back(std::move(packed));
        continue;
      }
      PackedTensor& all = tensors[stack->second];
      ++all.shape.front();
      all.blocks.insert(all.blocks.end(), packed.blocks.begin(), packed.blocks.end());
    }
  }
  return tensors;
}

void check_megatron_arguments(const Checkpoint& checkpoint, const ModelWeights& weights) {
  const auto* attention = weights.network.find<nn::Attention>();
  visit_common_state(checkpoint, [&](const Pickle::Object& state) {
    const Pickle::Object arguments = state.find("args").state();
    if (!arguments.is_dict()) return;
    const auto require = [&](const char* flag, const char* key, std::int64_t ours) {
      const Pickle::Object theirs = arguments.find(flag);
      if (theirs.kind() == Pickle::Kind::kInteger && theirs.integer() != ours)
        weights.field.fail("{} is {}, but {} was saved with {} {}", key, ours, checkpoint.path, flag, theirs.integer());
    };
    require("num_layers", "num_hidden_layers", weights.network.blocks());
    if (attention == nullptr) return;
    require("num_attention_heads", "num_attention_heads", attention->config.heads);
    const Pickle::Object grouped = arguments.find("group_query_attention");
    if (grouped.kind() == Pickle::Kind::kInteger && grouped.integer() != 0)
      require("num_query_groups", "num_key_value_heads", attention->config.key_value_heads);
  });
}

void add_megatron_files(CheckpointContents& contents, const std::vector<PackedTensor>& tensors, bool stacked) {
  using namespace pickled;
  contents.companions["metadata.json"] = R"({"sharded_backend": "torch_dist", "sharded_backend_version": 1, )"
                                         R"("common_backend": "torch", "common_backend_version": 1})";
  contents.companions["common.pt"] =
      torch_archive_of(fields({{"checkpoint_version", integer(3)}, {"iteration", integer(0)}}));
  // Each of Megatron's modules asks for its FP8 state, of which None says that there is none. By name, how many
  // layers and experts have one.
  std::map<std::string, Shape> modules;
  for (const PackedTensor& tensor : tensors) {
    const std::string& name = tensor.names.front();
    const bool of_layer = name.starts_with(kLayers), of_experts = name.find("experts.experts.") != std::string::npos;
    const Shape counts(tensor.shape.begin(),
                       tensor.shape.begin() + (stacked && of_layer ? 1 : 0) + (of_experts ? 1 : 0));
    modules[name.substr(0, name.rfind('.') + 1)] = counts;
    if (name.ends_with("linear_proj.weight"))
      modules[name.substr(0, name.rfind("linear_proj")) + "core_attention."] = counts;
  }
  const std::string nothing = torch_archive_of(list(none()));
  for (auto [module, counts] : modules) {
    if (counts.empty()) counts = {1};
    for (std::int64_t i = 0; i < elements(counts); ++i) {
      const std::string shard = counts.size() == 1
                                    ? fmt::format("{}_{}", i, counts[0])
                                    : fmt::format("{}.{}_{}.{}", i / counts[1], i % counts[1], counts[0], counts[1]);
      contents.items.push_back({fmt::format("{}_extra_state/shard_{}", module, shard), {}, nothing});
    }
  }
}

}  // namespace meshwright
