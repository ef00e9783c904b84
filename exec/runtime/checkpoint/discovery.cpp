#include "exec/runtime/checkpoint/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>

#include "exec/launch/peers.h"
#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/folder.h"

// The ranks list their files, and hand rank 0 the metadata. Then one rank that sees each data file indexes it, and
// hands back just the bytes that this read. Rank 0 indexes the whole checkpoint from those, with the usual readers.
namespace meshwright {
namespace {

namespace fs = std::filesystem;

bool is_index_file(std::string_view name) { return name.ends_with(".metadata") || name.ends_with(".index.json"); }

/// Files of known sizes, of which some are in memory whole.
class ListedFolder : public Folder {
 public:
  explicit ListedFolder(const std::string& path) : Folder(path) {}

  std::vector<std::string> names() override {
    std::vector<std::string> all;
    for (const auto& [name, bytes] : sizes) all.push_back(name);
    return all;
  }
  std::optional<std::int64_t> size(const std::string& name) override {
    return sizes.contains(name) ? std::optional(sizes[name]) : std::nullopt;
  }
  std::string read(const std::string& name, std::int64_t offset, std::int64_t bytes) final {
    return whole.contains(name) ? whole[name].substr(offset, bytes) : read_part(name, offset, bytes);
  }

  void add_whole(const Value& files) {
    for (std::size_t i = 0; i < files.size(); ++i)
      sizes[files.keys()[i]] = std::ssize(whole[files.keys()[i]] = files.items()[i].text());
  }

  std::map<std::string, std::int64_t> sizes;
  std::map<std::string, std::string> whole;

 private:
  virtual std::string read_part(const std::string& name, std::int64_t offset, std::int64_t bytes) = 0;
};

class RecordingFolder final : public ListedFolder {
 public:
  RecordingFolder(const std::string& path, Peers& peers) : ListedFolder(path), local_(path), peers_(peers) {}

  Value reads = Value::list();

 private:
  std::string read_part(const std::string& name, std::int64_t offset, std::int64_t bytes) override {
    peers_.progress();
    std::string data = local_.read(name, offset, bytes);
    reads.push(Value::map({{"file", name}, {"offset", offset}, {"data", data}}));
    return data;
  }

  LocalFolder local_;
  Peers& peers_;
};

class GatheredFolder final : public ListedFolder {
 public:
  GatheredFolder(const std::string& path, const std::vector<Value>& listings)
      : ListedFolder(path), ranks_(static_cast<Rank>(listings.size())) {
    std::map<std::string, const Value*> longest;
    for (Rank rank = 0; rank < ranks_; ++rank) {
      for (std::size_t i = 0; i < listings[rank].size(); ++i)
        note(rank, listings[rank].keys()[i], listings[rank].items()[i], longest);
    }
  }

  std::int32_t ranks() const override { return ranks_; }
  bool is_seen_by(Rank rank, const std::string& name) const override {
    const auto found = viewers_.find(name);
    return found != viewers_.end() && std::binary_search(found->second.begin(), found->second.end(), rank);
  }

  /// By rank, the files that pass the test and that it is the first to see.
  template <typename Test>
  Value share_out(Test&& test) const {
    std::vector<Value> shares(ranks_, Value::list());
    for (const auto& [name, viewers] : viewers_) {
      if (test(name)) shares[viewers.front()].push(name);
    }
    return Value::list(shares);
  }

  void add_reads(const Value& reads) {
    for (const Value& read : reads.items())
      parts_[{read["file"].text(), read["offset"].integer(), std::ssize(read["data"].text())}] = read["data"].text();
  }

 private:
  /// Of copies that differ in length, the shorter were cut off, and count as unseen.
  void note(Rank rank, const std::string& name, const Value& entry, std::map<std::string, const Value*>& longest) {
    const Value*& best = longest[name];
    if (best != nullptr && is_index_file(name) && *best != entry) {
      throw InputError("{}: ranks {} and {} see different versions of it", path_of(name), viewers_[name].front(), rank);
    }
    const std::int64_t bytes = entry["bytes"].integer();
    if (best == nullptr || bytes > sizes[name]) {
      best = &entry;
      sizes[name] = bytes;
      viewers_[name].clear();
    }
    if (bytes == sizes[name]) viewers_[name].push_back(rank);
  }

  std::string read_part(const std::string& name, std::int64_t offset, std::int64_t bytes) override {
    const auto found = parts_.find({name, offset, bytes});
    if (found == parts_.end()) throw RunError("{}: it changed while the ranks were reading it", path_of(name));
    return found->second;
  }

  Rank ranks_;
  std::map<std::string, std::vector<Rank>> viewers_;
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, std::string> parts_;
};

const std::vector<Value>& own_share(const ServiceCall& call) {
  return call.request["shares"].items().at(call.peers.rank()).items();
}

}  // namespace

Value list_checkpoint_files(const ServiceCall& call) {
  Value listing = Value::map();
  std::error_code ignored;
  if (!fs::exists(call.request.text(), ignored)) return listing;
  LocalFolder folder(call.request.text());
  for (const std::string& name : folder.names()) {
    call.peers.progress();
    const bool matters = is_checkpoint_file(name) || is_companion_file(name) || name == folder.given_file();
    if (!matters || access(folder.path_of(name).c_str(), R_OK) != 0) continue;
    const std::size_t digest = is_index_file(name) ? std::hash<std::string>()(folder.read_all(name)) : 0;
    listing.append(name, Value::map({{"bytes", folder.size(name).value_or(0)}, {"digest", digest}}));
  }
  return listing;
}

Value read_checkpoint_files(const ServiceCall& call) {
  Value files = Value::map();
  for (const Value& name : own_share(call))
    files.append(name.text(), LocalFolder(call.request["path"].text()).read_all(name.text()));
  return files;
}

Value survey_checkpoint_files(const ServiceCall& call) {
  if (own_share(call).empty()) return {};
  const std::string& path = call.request["path"].text();
  RecordingFolder folder(path, call.peers);
  folder.add_whole(call.request["indexes"]);
  LocalFolder local(path);
  for (const Value& name : own_share(call)) folder.sizes[name.text()] = local.size(name.text()).value_or(0);
  const Checkpoint checkpoint = survey_checkpoint(folder);
  for (const StoredItem& item : checkpoint.items) {
    const CheckpointFile& file = checkpoint.files[item.file];
    if (call.request["items"].flag() && file.fault.empty()) folder.read(file.name, item.extent.start, item.extent.size);
  }
  return std::move(folder.reads);
}

std::unique_ptr<Folder> gather_checkpoint(Session& session, const std::string& path, bool for_saving) {
  const auto ranks = static_cast<Rank>(session.hosts().size());
  if (ranks < 2) return nullptr;
  const std::vector<Value> listings = session.ask(ranks, {"list_checkpoint", path});
  if (std::all_of(listings.begin(), listings.end(), [&](const Value& listing) { return listing == listings[0]; }))
    return nullptr;
  auto folder = std::make_unique<GatheredFolder>(fs::absolute(path), listings);

  const auto is_small = [&](const std::string& name) {
    return is_index_file(name) || (for_saving && is_companion_file(name));
  };
  Value indexes = Value::map();
  for (const Value& files :
       session.ask(ranks, {"read_checkpoint", Value::map({{"path", path}, {"shares", folder->share_out(is_small)}})})) {
    folder->add_whole(files);
    for (const std::string& name : files.keys()) {
      if (is_index_file(name)) indexes.append(name, folder->whole[name]);
    }
  }
  const Value shares =
      folder->share_out([&](const std::string& name) { return !is_index_file(name) && !is_companion_file(name); });
  const Value request = Value::map({{"path", path}, {"shares", shares}, {"indexes", indexes}, {"items", for_saving}});
  for (const Value& reads : session.ask(ranks, {"survey_checkpoint", request})) folder->add_reads(reads);
  return folder;
}

ServiceRequest own_paths_request(const std::string& path) {
  return {"use_own_paths",
          Value::map({{"planned", fs::current_path().string()}, {"relative", fs::path(path).is_relative()}})};
}

Value use_own_paths(const ServiceCall& call) {
  const std::string planned = call.request["planned"].text() + "/";
  const auto move_here = [&](std::string& path) {
    if (call.request["relative"].flag() && path.starts_with(planned)) path = fs::absolute(path.substr(planned.size()));
  };
  for (std::string& file : call.plan->files) move_here(file);
  for (Tensor& tensor : call.plan->tensors) move_here(tensor.source);
  return {};
}

}  // namespace meshwright
