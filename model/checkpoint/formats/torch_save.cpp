#include "model/checkpoint/formats/torch_save.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/shard_index.h"
#include "model/checkpoint/formats/torch_archive.h"

namespace meshwright {
namespace {

constexpr std::string_view kIndexSuffix = ".bin.index.json";

std::vector<std::string> choose_files(Folder& folder) {
  const std::string& given = folder.given_file();
  if (!given.empty())
    return is_torch_save_file(given) || given.ends_with(kIndexSuffix) ? std::vector{given} : std::vector<std::string>{};
  std::vector<std::string> names = folder.names();
  for (const char* usual : {"pytorch_model.bin", "pytorch_model.bin.index.json", "adapter_model.bin"}) {
    if (std::binary_search(names.begin(), names.end(), usual)) return {usual};
  }
  std::erase_if(names, [](const std::string& name) { return !glob_matches("pytorch_model-*-of-*.bin", name); });
  return names;
}

void add_shard(Checkpoint& checkpoint, Folder& folder, const std::string& name, std::set<std::string> listed) {
  const std::int32_t file = add_torch_file(checkpoint, folder, name, [&](const TorchArchive& archive) {
    archive.for_each_leaf(archive.root(), "", [&](const std::string& key, const Pickle::Object& value) {
      if (is_pickled_tensor(value)) {
        checkpoint.tensors.push_back(archive.tensor(value, key.empty() ? "tensor" : key));
        listed.erase(key);
      } else if (!value.is_none()) {
        checkpoint.unread.push_back(key.empty() ? std::string(value.name()) : key);
      }
    });
    if (!listed.empty()) throw Malformed("lacks {}, which the index places in it", *listed.begin());
  });
  checkpoint.files[file].lost_tensors.assign(listed.begin(), listed.end());
}

}  // namespace

std::optional<Checkpoint> index_torch_save(Folder& folder) {
  const std::vector<std::string> chosen = choose_files(folder);
  if (chosen.empty()) return std::nullopt;
  Checkpoint checkpoint{CheckpointFormat::kTorchSave};
  for (auto& [name, listed] : list_shards(folder, chosen)) add_shard(checkpoint, folder, name, std::move(listed));
  return checkpoint;
}

}  // namespace meshwright
