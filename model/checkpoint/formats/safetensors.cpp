#include "model/checkpoint/formats/safetensors.h"

#include <algorithm>
#include <set>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/common.h"
#include "model/checkpoint/formats/shard_index.h"
#include "model/checkpoint/write/staged_output.h"

namespace meshwright {
namespace {

constexpr std::uint64_t kHeaderBytes = 100'000'000;
/// PyTorch can save each rank's chunks as a safetensors file, with their offsets in this note.
constexpr const char* kShardingNote = "DCP_SHARDING_INFO";

Shape integers_of(const Value& list, std::string_view name, std::string_view key) {
  Shape numbers;
  for (const Value& item : list.items()) {
    if (item.type() == Value::Type::kInteger && item.integer() >= 0) numbers.push_back(item.integer());
  }
  if (!list.is_list() || numbers.size() != list.size()) throw Malformed("{} has no valid {}", name, key);
  return numbers;
}

StoredTensor read_entry(const std::string& name, const Value& entry, std::int32_t file, std::int64_t data_start) {
  StoredTensor tensor{name, integers_of(entry["shape"], name, "shape")};
  require_sane_shape(tensor.shape, name);
  const StoredType* type = find_stored_type(&StoredType::safetensors, entry["dtype"].text());
  if (type == nullptr) throw Malformed("{} has the unsupported dtype \"{}\"", name, entry["dtype"].text());
  set_stored_type(tensor, *type);
  const Shape range = integers_of(entry["data_offsets"], name, "data_offsets");
  if (range.size() != 2 || range[1] - range[0] != tensor.bytes() || range[1] > INT64_MAX / 2) {
    throw Malformed("{} needs {} bytes, but its data_offsets are {}", name, tensor.bytes(), format_shape(range));
  }
  tensor.chunks = {{stored::whole(tensor.shape), file, data_start + range[0], stored::row_major_strides(tensor.shape)}};
  return tensor;
}

Value parse_inner_json(const std::string& text, const char* what) {
  try {
    return parse_json(text, {what, ""});
  } catch (const InputError& error) {
    throw Malformed(error.what());
  }
}

Value read_header_json(Folder& folder, const CheckpointFile& file, std::int64_t& data_start) {
  require_length(file, 8);
  const std::string start = folder.read(file.name, 0, 8);
  if (start == "version ") throw Malformed("is a Git LFS pointer, not the data; run `git lfs pull`");
  const auto length = number_at<std::uint64_t>(start, 0);
  if (length > kHeaderBytes) throw Malformed("is not a safetensors file");
  data_start = 8 + static_cast<std::int64_t>(length);
  require_length(file, data_start);
  const std::string text = folder.read(file.name, 8, data_start - 8);
  if (!text.starts_with('{')) throw Malformed("is not a safetensors file");
  return parse_inner_json(text, "its header");
}

/// What transformers and PEFT would take from the folder; failing that, every safetensors file in it.
std::vector<std::string> choose_files(const std::vector<std::string>& names) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"}) {
    if (std::binary_search(names.begin(), names.end(), usual)) return {usual};
  }
  std::vector<std::string> chosen;
  for (const std::string& name : names) {
    if (name.ends_with(kWeightIndexSuffix)) return {name};
    if (name.ends_with(".safetensors") && !name.starts_with('.')) chosen.push_back(name);
  }
  return chosen;
}

void place_chunks(SafetensorsHeader& header) {
  const Value note = parse_inner_json(header.notes[kShardingNote], kShardingNote);
  std::map<std::string_view, const Value*> entries;
  for (std::size_t i = 0; i < note.keys().size(); ++i) entries[note.keys()[i]] = &note.items()[i];
  for (StoredTensor& tensor : header.tensors) {
    if (!entries.contains(tensor.name)) continue;
    const Shape offsets = integers_of((*entries[tensor.name])["saved_offsets"], tensor.name, "saved_offsets");
    const Shape sizes = tensor.shape;
    tensor.shape = shape_reaching(offsets, sizes, sizes, tensor.name);
    tensor.chunks[0].box = box_inside(offsets, sizes, tensor.shape, tensor.name);
  }
}

void join_chunks(Checkpoint& checkpoint) {
  std::map<std::string, StoredTensor> joined;
  for (const StoredTensor& part : checkpoint.tensors) {
    const auto [entry, first] = joined.try_emplace(part.name, part);
    if (first) continue;
    StoredTensor& tensor = entry->second;
    if (part.dtype != tensor.dtype || part.shape.size() != tensor.shape.size()) {
      throw InputError("{}: the chunks of {} disagree", checkpoint.files[part.chunks[0].file].name, part.name);
    }
    tensor.shape = shape_reaching(Shape(part.shape.size()), part.shape, tensor.shape, part.name);
    tensor.chunks.push_back(part.chunks[0]);
  }
  checkpoint.tensors.clear();
  for (auto& [name, tensor] : joined) checkpoint.tensors.push_back(std::move(tensor));
}

void add_shard(Checkpoint& checkpoint, Folder& folder, const std::string& name, std::set<std::string> listed) {
  const std::int32_t index = add_file(checkpoint, folder, name);
  CheckpointFile& file = checkpoint.files[index];
  scan_file(file, [&] {
    SafetensorsHeader header = read_safetensors_header(folder, file, index);
    if (header.notes.contains(kShardingNote)) place_chunks(header);
    checkpoint.notes.merge(header.notes);
    const bool takes_all = listed.empty();
    for (StoredTensor& tensor : header.tensors) {
      if (takes_all || listed.erase(tensor.name) != 0) checkpoint.tensors.push_back(std::move(tensor));
    }
    if (!listed.empty()) throw Malformed("lacks {}, which the index places in it", *listed.begin());
  });
  file.lost_tensors.assign(listed.begin(), listed.end());
}

}  // namespace

SafetensorsHeader read_safetensors_header(Folder& folder, const CheckpointFile& file, std::int32_t file_index) {
  std::int64_t end = 0;
  const Value json = read_header_json(folder, file, end);
  SafetensorsHeader header;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const Value& entry = json.items()[i];
    if (json.keys()[i] != "__metadata__") {
      header.tensors.push_back(read_entry(json.keys()[i], entry, file_index, end));
      continue;
    }
    for (std::size_t n = 0; n < entry.keys().size(); ++n) header.notes[entry.keys()[n]] = entry.items()[n].text();
  }
  std::sort(header.tensors.begin(), header.tensors.end(), [](const StoredTensor& a, const StoredTensor& b) {
    return std::pair(a.chunks[0].offset, a.bytes()) < std::pair(b.chunks[0].offset, b.bytes());
  });
  for (const StoredTensor& tensor : header.tensors) {
    const std::int64_t start = tensor.chunks[0].offset;
    if (start != end)
      throw Malformed("the data of {} {}", tensor.name, start < end ? "overlaps another's" : "follows a gap");
    end += tensor.bytes();
  }
  require_length(file, end);
  if (end < file.bytes) throw Malformed("has {} bytes that belong to no tensor", file.bytes - end);
  return header;
}

std::optional<Checkpoint> index_safetensors(Folder& folder) {
  const bool one_file = !folder.given_file().empty();
  const auto chosen = one_file ? std::vector{folder.given_file()} : choose_files(folder.names());
  if (chosen.empty() || is_torch_save_file(chosen[0]) || chosen[0].ends_with(".bin.index.json")) return std::nullopt;
  const bool indexed = chosen[0].ends_with(kWeightIndexSuffix);
  auto files = list_shards(folder, chosen);
  if (!one_file && folder.size(kOptimizerFile)) files.try_emplace(kOptimizerFile);
  Checkpoint checkpoint{one_file && !indexed ? CheckpointFormat::kSafetensors : CheckpointFormat::kHuggingFace};
  for (auto& [name, listed] : files) add_shard(checkpoint, folder, name, std::move(listed));
  if (checkpoint.notes.erase(kShardingNote) != 0) join_chunks(checkpoint);
  return checkpoint;
}

std::string safetensors_header(const std::vector<const StoredTensor*>& tensors,
                               const std::map<std::string, std::string>& notes) {
  Value json = Value::map();
  Value& metadata = json.append("__metadata__", Value::map());
  if (!notes.contains("format")) metadata.append("format", "pt");
  for (const auto& [key, text] : notes) metadata.append(key, text);
  std::int64_t end = 0;
  for (const StoredTensor* tensor : tensors) {
    if (tensor->name == "__metadata__") throw InputError("safetensors cannot hold a tensor named __metadata__");
    json.append(tensor->name, Value::map({{"dtype", stored_type_of(*tensor).safetensors},
                                          {"shape", Value::list(tensor->shape)},
                                          {"data_offsets", Value::list(Shape{end, end + tensor->bytes()})}}));
    end += tensor->bytes();
  }
  std::string text = to_json(json);
  text.append(-text.size() % 8, ' ');
  std::string header;
  append_number<std::uint64_t>(header, text.size());
  return header + text;
}

void write_safetensors(const std::string& path, std::vector<TensorInMemory> tensors) {
  // Widest first keeps every tensor aligned.
  std::stable_sort(tensors.begin(), tensors.end(),
                   [](const auto& a, const auto& b) { return size_of(a.dtype) > size_of(b.dtype); });
  std::vector<StoredTensor> described;
  std::vector<const StoredTensor*> order;
  described.reserve(tensors.size());
  for (const TensorInMemory& tensor : tensors) {
    order.push_back(&described.emplace_back(StoredTensor{tensor.name, tensor.shape, tensor.dtype}));
  }
  const std::string header = safetensors_header(order, {});
  StagedOutput output(path, StagedOutput::Kind::kFile, /*overwrite=*/true);
  const File file(output.staging_path(), File::Mode::kWrite);
  file.write(0, header);
  std::int64_t end = std::ssize(header);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    file.write(end, tensors[i].data, described[i].bytes());
    end += described[i].bytes();
  }
  file.sync();
  output.commit();
}

}  // namespace meshwright
