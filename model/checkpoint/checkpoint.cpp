#include "model/checkpoint/checkpoint.h"

#include <algorithm>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/paddle.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/formats/torch.h"
#include "model/checkpoint/formats/torch_save.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/views.h"

namespace meshwright {
namespace {

Checkpoint index_by_format(Folder& folder) {
  if (folder.given_file().ends_with(".distcp")) {
    throw InputError("{}: is one rank's part of a checkpoint; give its folder", folder.given_path());
  }
  for (const auto index :
       {index_torch, index_paddle, index_verl, index_deepspeed, index_safetensors, index_torch_save}) {
    if (auto found = index(folder)) return std::move(*found);
  }
  const std::vector<std::string> names = folder.names();
  if (std::any_of(names.begin(), names.end(), [](const std::string& name) { return name.ends_with(".distcp"); })) {
    throw InputError("{}: has .distcp files but no .metadata file, which an unfinished save lacks", folder.path());
  }
  if (std::any_of(names.begin(), names.end(), is_torch_save_file))
    throw InputError("{}: holds no checkpoint under a usual name; name one of its .pt or .bin files", folder.path());
  throw InputError("{}: holds no checkpoint: there is no .safetensors file and no .metadata file", folder.given_path());
}

/// Of equal chunks, one in a sound file stays. Empty ones go too.
void drop_replicas(const Checkpoint& checkpoint, StoredTensor& tensor) {
  std::erase_if(tensor.chunks, [](const Chunk& chunk) { return stored::volume(chunk.box) == 0; });
  std::stable_sort(tensor.chunks.begin(), tensor.chunks.end(), [&](const Chunk& a, const Chunk& b) {
    if (a.box != b.box) return a.box < b.box;
    return checkpoint.files[a.file].fault.empty() && !checkpoint.files[b.file].fault.empty();
  });
  const auto same_box = [](const Chunk& a, const Chunk& b) { return a.box == b.box; };
  tensor.chunks.erase(std::unique(tensor.chunks.begin(), tensor.chunks.end(), same_box), tensor.chunks.end());
  sort_chunks(tensor);
}

}  // namespace

const std::vector<std::string>& checkpoint_format_names() {
  static const std::vector<std::string> kNames = {"safetensors", "hf", "dcp", "paddle", "megatron"};
  return kNames;
}

const std::string& name_of(CheckpointFormat format) {
  static const std::vector<std::string> kOnlyRead = {"torch.save", "verl", "deepspeed"};
  const auto index = static_cast<std::size_t>(format), written = checkpoint_format_names().size();
  return index < written ? checkpoint_format_names()[index] : kOnlyRead[index - written];
}

const StoredTensor* Checkpoint::find(std::string_view name) const {
  const auto before = [](const StoredTensor& tensor, std::string_view key) { return tensor.name < key; };
  const auto found = std::lower_bound(tensors.begin(), tensors.end(), name, before);
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

const StoredTensor& Checkpoint::tensor(std::string_view name) const {
  if (const StoredTensor* found = find(name)) return *found;
  std::vector<std::string> names;
  for (const StoredTensor& stored : tensors) names.push_back(stored.name);
  throw InputError("{}: has no tensor {}; {:.300}", path, name, suggest(name, names));
}

Checkpoint survey_checkpoint(Folder& folder) {
  Checkpoint checkpoint = index_by_format(folder);
  checkpoint.path = folder.given_path();
  checkpoint.folder = folder.path();
  for (StoredTensor& tensor : checkpoint.tensors) drop_replicas(checkpoint, tensor);
  const auto by_name = [](const auto& a, const auto& b) { return a.name < b.name; };
  std::sort(checkpoint.tensors.begin(), checkpoint.tensors.end(), by_name);
  std::sort(checkpoint.items.begin(), checkpoint.items.end(), by_name);
  const auto twice = std::adjacent_find(checkpoint.tensors.begin(), checkpoint.tensors.end(),
                                        [](const auto& a, const auto& b) { return a.name == b.name; });
  if (twice != checkpoint.tensors.end()) throw InputError("{}: holds {} twice", checkpoint.path, twice->name);
  link_scales(checkpoint);
  return checkpoint;
}

Checkpoint open_checkpoint(const std::string& path) {
  LocalFolder folder(path);
  Checkpoint checkpoint = survey_checkpoint(folder);
  for (const CheckpointFile& file : checkpoint.files) {
    if (!file.fault.empty()) throw InputError("{}/{}: {}", checkpoint.folder, file.name, file.fault);
  }
  return checkpoint;
}

}  // namespace meshwright
