#include "model/checkpoint/write/contents.h"

#include <algorithm>
#include <filesystem>
#include <regex>

#include "model/base/error.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/safetensors.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostCarriedBytes = 256 << 20;

}  // namespace

CheckpointContents carry_over(Folder& folder, const Checkpoint& source, const Selection& selection) {
  CheckpointContents contents{.notes = source.notes};
  // Ours is always PyTorch's element order.
  contents.notes.erase("format");
  for (const WantedTensor& tensor : selection.tensors) {
    const StoredTensor& old = *tensor.source;
    contents.tensors.push_back({tensor.name,
                                old.shape,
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
  if (source.format == CheckpointFormat::kSafetensors) return contents;
  for (const std::string& name : folder.names()) {
    if (is_companion_file(name)) contents.companions[name] = carry(name, {0, folder.size(name).value_or(0)});
  }
  return contents;
}

std::optional<DType> weights_dtype(const std::vector<StoredTensor>& tensors) {
  std::map<DType, double> counts;
  for (const StoredTensor& tensor : tensors) {
    if (is_floating(tensor.dtype) && size_of(tensor.dtype) > 1 && !tensor.name.starts_with(kOptimizerPrefix))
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
  std::vector<std::string> names;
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
