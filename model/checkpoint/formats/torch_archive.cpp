#include "model/checkpoint/formats/torch_archive.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"

namespace meshwright {
namespace {

using Object = Pickle::Object;
using Kind = Pickle::Kind;

constexpr int kMostDepth = 32;
constexpr std::size_t kMostNameBytes = 1024, kMostListed = 16;
/// Python shares equal values, so a walk may meet each a few times.
constexpr std::int64_t kVisitsPerValue = 8;

void require_inside_storage(const Shape& sizes, const Shape& strides, std::int64_t first, std::int64_t capacity,
                            const std::string& name) {
  bool inside = strides.size() == sizes.size() && first >= 0 && first < capacity;
  std::int64_t room = inside ? capacity - 1 - first : 0;
  for (std::size_t dim = 0; inside && dim < sizes.size(); ++dim) {
    if (sizes[dim] == 1) continue;
    inside = strides[dim] >= 0 && strides[dim] <= room / (sizes[dim] - 1);
    if (inside) room -= strides[dim] * (sizes[dim] - 1);
  }
  if (!inside) throw Malformed("holds less of {} than its shape needs", name);
}

/// Looks through a parameter, and through a tensor that has attributes of its own, to the call's arguments.
std::pair<Object, std::string_view> rebuilding_of(Object value) {
  if (value.short_name().starts_with("_rebuild_parameter")) value = value[0];
  if (value.short_name() == "_rebuild_from_type_v2") return {value[2], value[0].short_name()};
  return {value, value.short_name()};
}

bool is_container(const Object& value) { return value.is_dict() || value.kind() == Kind::kSequence; }

}  // namespace

TorchArchive::TorchArchive(FileWindow& window, Interval range, Checkpoint& checkpoint, std::int32_t file)
    : window_(&window), checkpoint_(&checkpoint), file_(file) {
  const std::string_view start = window.at(range.start, std::min<std::int64_t>(range.size, 8));
  if (start == "version ") throw Malformed("is a Git LFS pointer, not the data; run `git lfs pull`");
  if (start.starts_with(static_cast<char>(PickleOp::kProto))) {
    read_legacy(range);
    return;
  }
  zip_.emplace(window, range);
  pickle_.emplace(window, zip_->extent("data.pkl"));
  if (zip_->contains("byteorder") && window.at(zip_->extent("byteorder").start, 3) == "big") {
    throw Malformed("was written on a big-endian machine");
  }
}

// Before PyTorch 1.6: pickles of a magic number, a version, the machine, the value and its storages' keys, and then
// each storage after its count of elements.
void TorchArchive::read_legacy(Interval range) {
  std::int64_t at = range.start;
  const auto next = [&] {
    Pickle pickle(*window_, {at, range.end() - at});
    at = pickle.end();
    return pickle;
  };
  if (next().root().kind() != Kind::kOther) throw Malformed("is a pickle, but not one that torch.save wrote");
  next();
  if (next().root().find("little_endian").integer() == 0) throw Malformed("was written on a big-endian machine");
  pickle_.emplace(next());
  std::map<std::string_view, std::int64_t> widths;
  for (const Object& id : pickle_->persistent_ids()) {
    if (id[0].text() != "storage") continue;
    const StoredType* type = find_stored_type(&StoredType::torch_storage, id[1].short_name());
    widths[id[2].text()] = type != nullptr ? size_of(type->dtype) : id[1].short_name() == "UntypedStorage" ? 1 : 0;
  }
  const Pickle keys = next();
  for (const Object& key : keys.root().items()) {
    const std::int64_t width = widths[key.text()], count = number_at<std::int64_t>(window_->at(at, 8), 0);
    if (width == 0) throw Malformed("has a storage of an unsupported type");
    if (count < 0 || count > (range.end() - at - 8) / width) throw Malformed("is truncated");
    at = (legacy_storages_[std::string(key.text())] = {at + 8, count * width}).end();
  }
}

StoredTensor TorchArchive::tensor(const Object& value, const std::string& name) const {
  const auto [call, how] = rebuilding_of(value);
  if (how != "_rebuild_tensor_v2" && how != "_rebuild_tensor_v3") {
    throw Malformed("holds {} as something other than a plain tensor ({})", name, value.name());
  }
  const Object id = call[0].id();
  const StoredType* type = how == "_rebuild_tensor_v3"
                               ? find_stored_type(&StoredType::torch, call[6].short_name())
                               : find_stored_type(&StoredType::torch_storage, id[1].short_name());
  if (type == nullptr) throw Malformed("holds {} in an unsupported type", name);
  StoredTensor tensor{name, call[2].integers()};
  require_sane_shape(tensor.shape, name);
  set_stored_type(tensor, *type);
  if (elements(tensor.shape) == 0) return tensor;

  Interval storage;
  if (zip_) {
    const std::string entry = fmt::format("data/{}", id[2].text());
    storage = zip_->extent(entry);
    // PyTorch writes zero when told not to compute it.
    if (zip_->crc(entry) != 0) checkpoint_->files[file_].checksums[storage.start] = {storage.size, zip_->crc(entry)};
  } else if (const auto found = legacy_storages_.find(id[2].text()); found != legacy_storages_.end()) {
    storage = found->second;
  }
  const std::int64_t first = call[1].integer(), width = size_of(tensor.dtype);
  const Shape strides = call[3].integers();
  require_inside_storage(tensor.shape, strides, first, storage.size / width, name);
  Chunk chunk{stored::whole(tensor.shape), file_, storage.start + first * width,
              stored::row_major_strides(tensor.shape)};
  for (std::size_t dim = 0; dim < strides.size(); ++dim) {
    if (tensor.shape[dim] > 1) chunk.strides[dim] = strides[dim];
  }
  tensor.chunks.push_back(std::move(chunk));
  return tensor;
}

void TorchArchive::for_each_leaf(const Object& value, const std::string& name, const Visit& visit) const {
  std::int64_t work = kVisitsPerValue * pickle_->values();
  walk(value, name, visit, 0, work);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by kMostDepth
void TorchArchive::walk(const Object& value, const std::string& name, const Visit& visit, int depth,
                        std::int64_t& work) const {
  work -= 1 + (value.kind() == Kind::kSequence ? static_cast<std::int64_t>(value.size()) : 0);
  if (work < 0 || depth > kMostDepth || name.size() > kMostNameBytes) throw Malformed("nests its values without end");
  const std::string prefix = name.empty() ? "" : name + ".";
  if (value.is_dict()) {
    for (const auto& [key, inner] : value.entries()) {
      walk(inner, prefix + plain_text_of(key).value_or("?"), visit, depth + 1, work);
    }
    return;
  }
  const std::vector<Object> items = value.kind() == Kind::kSequence ? value.items() : std::vector<Object>{};
  if (std::none_of(items.begin(), items.end(), [](const Object& i) { return is_container(i) || is_pickled_tensor(i); }))
    return visit(name, value);
  for (std::size_t i = 0; i < items.size(); ++i) walk(items[i], prefix + std::to_string(i), visit, depth + 1, work);
}

void TorchArchive::require_intact_pickle() const {
  if (!zip_ || zip_->crc("data.pkl") == 0) return;
  constexpr std::int64_t kBlock = 1 << 20;
  const Interval extent = zip_->extent("data.pkl");
  std::uint32_t crc = 0;
  for (std::int64_t at = extent.start; at < extent.end(); at += kBlock) {
    const std::string_view block = window_->at(at, std::min(kBlock, extent.end() - at));
    crc = update_crc(crc, block.data(), std::ssize(block));
  }
  if (crc != zip_->crc("data.pkl"))
    throw Malformed("is damaged: the pickle at byte {} fails its checksum", extent.start);
}

bool is_pickled_tensor(const Object& value) {
  return value.kind() == Kind::kCall && value.name().starts_with("torch.") &&
         value.short_name().starts_with("_rebuild");
}

std::optional<std::string> plain_text_of(const Object& value) {
  const auto number = [](const Object& one) -> std::optional<std::string> {
    if (one.kind() == Kind::kInteger) return std::to_string(one.integer());
    return one.kind() == Kind::kReal ? std::optional(fmt::format("{}", one.real())) : std::nullopt;
  };
  if (value.kind() == Kind::kText) return std::string(value.text());
  if (value.kind() != Kind::kSequence) return number(value);
  if (value.size() > kMostListed) return std::nullopt;
  std::vector<std::string> numbers;
  for (const Object& item : value.items()) {
    const std::optional<std::string> text = number(item);
    if (!text) return std::nullopt;
    numbers.push_back(*text);
  }
  return "[" + join(numbers, ", ") + "]";
}

std::int32_t add_torch_file(Checkpoint& checkpoint, Folder& folder, const std::string& name,
                            const std::function<void(const TorchArchive&)>& read) {
  const std::int32_t index = add_file(checkpoint, folder, name);
  scan_file(checkpoint.files[index], [&] {
    const std::int64_t bytes = checkpoint.files[index].bytes;
    FileWindow window(folder, name, bytes);
    const TorchArchive archive(window, {0, bytes}, checkpoint, index);
    read(archive);
    archive.require_intact_pickle();
  });
  return index;
}

void note_param_groups(Checkpoint& checkpoint, const Object& groups) {
  constexpr std::size_t kMostNoted = 64;
  if (groups.is_none()) return;
  if (groups.size() > kMostNoted) {
    checkpoint.unread.emplace_back("optimizer.param_groups");
    return;
  }
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const auto& [key, value] : groups[group].entries()) {
      const std::optional<std::string> text = plain_text_of(value);
      if (text && key.text() != "params")
        checkpoint.notes[fmt::format("optimizer.param_groups.{}.{}", group, key.text())] = *text;
    }
  }
}

}  // namespace meshwright
