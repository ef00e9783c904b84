#include "model/checkpoint/write/contents.h"

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/scales.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostCarriedBytes = 256 << 20;

/// Whether the file says where the checkpoint's own data lies, so that a new one has no use for it.
bool is_index_of(const Checkpoint& source, const std::string& name) {
  if (name.ends_with(".safetensors.index.json")) return source.format == CheckpointFormat::kHuggingFace;
  if (name.ends_with(".bin.index.json")) return source.format == CheckpointFormat::kTorchSave;
  return name.ends_with(".metadata");
}

/// A JSON object's text with one of its keys taken out, and given `value` unless that is empty. It is edited as text,
/// since Python writes values such as Infinity that are not JSON.
std::string with_key(const std::string& json, const std::string& key, const std::string& value) {
  std::vector<std::string> members;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') {
      for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
    } else if (letter == '{' || letter == '[') {
      if (depth++ == 0) start = at + 1;
    } else if (((letter == '}' || letter == ']') && --depth == 0) || (letter == ',' && depth == 1)) {
      const std::string_view member = trim(std::string_view(json).substr(start, at - start));
      if (!member.empty() && !member.starts_with('"' + key + '"')) members.emplace_back(member);
      start = at + 1;
    }
  }
  if (depth != 0 || members.empty()) throw InputError("config.json: is not JSON, so its {} cannot be restated", key);
  if (!value.empty()) members.push_back(fmt::format("\"{}\": {}", key, value));
  return "{\n  " + join(members, ",\n  ") + "\n}\n";
}

}  // namespace

CheckpointContents carry_over(Folder& folder, const Checkpoint& source, const Selection& selection) {
  CheckpointContents contents{.notes = source.notes, .left_behind = source.unread};
  // Ours is always PyTorch's element order.
  contents.notes.erase("format");
  for (const WantedTensor& tensor : selection.tensors) {
    const StoredTensor& old = *tensor.source;
    contents.tensors.push_back({tensor.name,
                                tensor.shape(),
                                tensor.dtype,
                                old.foreign_type,
                                {},
                                tensor.name == old.name ? old.path : NestedPath{}});
  }
  std::int64_t carried = 0;
  const auto carry = [&](const std::string& file, Interval range) {
    carried += range.size;
    if (carried > kMostCarriedBytes) {
      throw InputError("{}: what is not a tensor comes to more than the limit of 256 MiB", folder.path_of(file));
    }
    return folder.read(file, range.start, range.size);
  };
  for (const auto& [name, item] : selection.items) {
    const CheckpointFile& file = source.files[item->file];
    if (!file.fault.empty()) throw InputError("{}: {}; it holds {}", folder.path_of(file.name), file.fault, item->name);
    contents.items.push_back({name, name == item->name ? item->path : NestedPath{}, carry(file.name, item->extent)});
  }
  if (source.files.size() == 1 && source.files[0].name == folder.given_file()) return contents;
  std::set<std::string_view> data;
  for (const CheckpointFile& file : source.files) data.insert(file.name);
  std::vector<std::string> paths = folder.names();
  for (std::string& path : folder.surroundings()) paths.push_back(std::move(path));
  for (const std::string& path : paths) {
    const std::string name = std::filesystem::path(path).filename();
    if (data.contains(path) || is_index_of(source, path)) continue;
    // These describe the old files, and would be false of the new.
    const bool stale = name == "integrity.json" || name == "fsdp_config.json";
    if (is_companion_file(name) && !stale && !contents.companions.contains(name)) {
      contents.companions[name] = carry(path, {0, folder.size(path).value_or(0)});
    } else {
      contents.left_behind.push_back(path);
    }
  }
  return contents;
}

std::optional<DType> weights_dtype(const std::vector<StoredTensor>& tensors) {
  std::map<DType, double> counts;
  for (const StoredTensor& tensor : tensors) {
    const bool weight = takes_blanket_cast(tensor.name, tensor.shape, tensor.dtype) && !is_float8(tensor.dtype);
    if (weight && !tensor.name.starts_with(kOptimizerPrefix))
      counts[tensor.dtype] += static_cast<double>(elements(tensor.shape));
  }
  if (counts.empty()) return std::nullopt;
  return std::max_element(counts.begin(), counts.end(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

void restate_dtype(CheckpointContents& contents, std::optional<DType> before) {
  const std::optional<DType> now = weights_dtype(contents.tensors);
  const auto config = contents.companions.find("config.json");
  if (!now || now == before || config == contents.companions.end()) return;
  // Edited as text, since Python writes values such as Infinity that are not JSON.
  const std::regex stated(R"re(("(torch_)?dtype"\s{0,80}:\s{0,80}")(torch\.)?b?float(16|32|64)")re");
  config->second = std::regex_replace(config->second, stated, fmt::format("$01{}\"", name_of(*now)));
}

void restate_quantization(CheckpointContents& contents, bool may_say_so, bool quantized) {
  const auto config = contents.companions.find("config.json");
  if (config == contents.companions.end()) return;
  std::optional<DType> narrow;
  Value spared = Value::list();
  for (const StoredTensor& tensor : contents.tensors) {
    if (is_float8(tensor.dtype)) {
      narrow = tensor.dtype;
    } else if (tensor.shape.size() == 2 && tensor.name.ends_with(".weight")) {
      spared.push(tensor.name.substr(0, tensor.name.rfind('.')));
    }
  }
  if (!narrow && may_say_so && config->second.find("\"quantization_config\"") != std::string::npos)
    config->second = with_key(config->second, "quantization_config", "");
  if (!narrow || !quantized) return;
  if (std::find(spared.items().begin(), spared.items().end(), Value("lm_head")) == spared.items().end())
    spared.push("lm_head");
  const Value stated = Value::map({{"quant_method", "fp8"},
                                   {"fmt", *narrow == DType::kFloat8E4M3 ? "e4m3" : "e5m2"},
                                   {"activation_scheme", "dynamic"},
                                   {"weight_block_size", Value::list(Shape{kScaleBlock, kScaleBlock})},
                                   {"modules_to_not_convert", spared}});
  config->second = with_key(config->second, "quantization_config", to_json(stated));
}

void refuse_to_replace(const Checkpoint& source, const std::string& destination) {
  std::error_code ignored;
  bool same = std::filesystem::equivalent(source.folder, destination, ignored);
  for (std::int32_t file = 0; file < std::ssize(source.files); ++file) {
    const std::filesystem::path real = std::filesystem::canonical(source.path_of(file), ignored);
    same = same || std::filesystem::equivalent(real, destination, ignored) ||
           std::filesystem::equivalent(real.parent_path(), destination, ignored);
  }
  if (same) {
    throw InputError("{}: holds the source {}, which would be lost; choose another destination", destination,
                     source.path);
  }
}

std::vector<std::string> list_left_out(const CheckpointContents& contents, const OutputFormat& output, bool is_file) {
  std::vector<std::string> names = contents.left_behind;
  if (output.format != CheckpointFormat::kTorch) {
    for (const CarriedItem& item : contents.items) names.push_back(item.name);
  }
  if (!output.keeps_tensors_whole()) {
    for (const auto& [key, text] : contents.notes) names.push_back("__metadata__." + key);
  }
  if (is_file) {
    for (const auto& [name, bytes] : contents.companions) names.push_back(name);
  }
  return names;
}

}  // namespace meshwright
