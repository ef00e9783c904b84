#include "exec/runtime/checkpoint/audit.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "exec/launch/message.h"
#include "exec/launch/peers.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/checksums.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/load/planner.h"
#include "model/checkpoint/reader.h"

namespace meshwright {
namespace {

constexpr std::int64_t kSlabElements = 1 << 18;

/// Of the floating-point types, those with more of it hold every value of those with less, but for rounding.
int range_of(DType dtype) {
  constexpr int kRanges[] = {4, 5, 3, 4, 1, 2};
  return is_floating(dtype) ? kRanges[static_cast<int>(dtype)] : 0;
}

/// By tensor, the type with the least range in which any rank holds it.
std::map<TensorId, DType> narrowest_types(const Plan& plan) {
  std::map<TensorId, DType> types;
  for (const Program& program : plan.programs) {
    for (const Binding& binding : program.bindings) {
      const std::int32_t series = program.buffers[binding.at.buffer].series;
      for (const TensorId step : series == kNone ? std::vector<TensorId>{0} : plan.series[series].tensor_steps) {
        DType& least = types.try_emplace(binding.tensor + step, binding.dtype).first->second;
        if (range_of(binding.dtype) < range_of(least)) least = binding.dtype;
      }
    }
  }
  return types;
}

class Dealer {
 public:
  explicit Dealer(const Plan& plan) : shares(plan.ranks(), Value::list()), plan_(plan), types_(narrowest_types(plan)) {}

  void add_source(const std::string& path, Folder& folder) {
    const Checkpoint source = with_slices_of(plan_, survey_checkpoint(folder));
    // One rank takes all that lies under one checksum.
    std::map<std::pair<std::int32_t, std::int64_t>, Rank> readers;
    for (TensorId id = 0; id < std::ssize(plan_.tensors); ++id) {
      const StoredTensor* tensor =
          plan_.tensors[id].source == path ? source.find(plan_.tensors[id].name_in_source()) : nullptr;
      if (tensor == nullptr) continue;
      const auto type = types_.find(id);
      const bool narrows = type != types_.end() && range_of(type->second) < range_of(tensor->dtype);
      for (const Chunk& chunk : tensor->chunks) {
        const CheckpointFile& file = source.files[chunk.file];
        const auto* guard = checksum_at(file, chunk.offset);
        if (guard == nullptr && !narrows) continue;
        const auto [reader, fresh] = readers.try_emplace({chunk.file, guard != nullptr ? guard->first : chunk.offset});
        if (fresh) reader->second = next_viewer(folder, file.name);
        Value& told = shares[reader->second].push(Value::map({{"tensor", id}, {"file", file.name}}));
        told.append("types", pack(std::vector{tensor->dtype, narrows ? type->second : tensor->dtype}));
        told.append("box", pack(chunk.box));
        told.append("strides", pack(chunk.strides));
        told.append("offset", chunk.offset);
        if (guard != nullptr)
          told.append("checksum", pack(Shape{guard->first, guard->second.bytes, guard->second.crc}));
        any = true;
      }
    }
  }

  std::vector<Value> shares;  // by rank
  bool any = false;

 private:
  Rank next_viewer(const Folder& folder, const std::string& file) {
    for (Rank tried = 0; tried < plan_.ranks(); ++tried) {
      turn_ = (turn_ + 1) % plan_.ranks();
      if (folder.is_seen_by(turn_, file)) break;
    }
    return turn_;
  }

  const Plan& plan_;
  std::map<TensorId, DType> types_;
  Rank turn_ = 0;
};

}  // namespace

std::optional<ServiceRequest> audit_request(const Plan& plan, Folder* gathered) {
  std::set<std::string> sources;
  for (const Tensor& tensor : plan.tensors) {
    if (!tensor.source.empty()) sources.insert(tensor.source);
  }
  if (sources.empty()) return std::nullopt;
  Dealer dealer(plan);
  for (const std::string& path : sources) {
    std::optional<LocalFolder> local;
    dealer.add_source(path, gathered != nullptr ? *gathered : local.emplace(path));
  }
  return dealer.any ? std::optional(ServiceRequest{"audit_sources", Value::list(dealer.shares)}) : std::nullopt;
}

Value audit_sources(const ServiceCall& call) {
  const std::vector<Value>& share = call.request.items().at(call.peers.rank()).items();
  Checkpoint files{.folder = ""};
  std::map<std::string, std::string> folders;
  std::map<std::string, std::int32_t> numbers;
  for (const Value& told : share) {
    const Tensor& tensor = call.plan->tensors.at(told["tensor"].integer());
    std::string& folder = folders[tensor.source];
    if (folder.empty()) folder = std::filesystem::absolute(LocalFolder(tensor.source).path()).string().substr(1);
    const auto [entry, fresh] = numbers.try_emplace(folder + "/" + told["file"].text(), files.files.size());
    if (fresh) files.files.push_back({entry->first});
    const Chunk chunk{unpack<Interval>(told["box"]), entry->second, told["offset"].integer(),
                      unpack<std::int64_t>(told["strides"])};
    files.tensors.push_back({tensor.name, tensor.shape, unpack<DType>(told["types"]).at(0), "", {chunk}});
    if (!told.contains("checksum")) continue;
    const Shape checksum = unpack<std::int64_t>(told["checksum"]);
    files.files[chunk.file].checksums[checksum.at(0)] = {checksum.at(1), static_cast<std::uint32_t>(checksum.at(2))};
  }
  ChecksumLedger ledger(files);
  CheckpointReader reader(files, &ledger);
  std::vector<std::byte> slab(kSlabElements * size_of(DType::kFloat64));
  Shape overflows;  // tensors and counts in turn
  for (std::size_t i = 0; i < share.size(); ++i) {
    const StoredTensor& tensor = files.tensors[i];
    const std::int64_t before = reader.overflows();
    for (const Box& box : stored::slabs_of(tensor.chunks[0].box, tensor.chunks[0].strides, kSlabElements)) {
      reader.read(tensor, box, unpack<DType>(share[i]["types"]).at(1), slab.data(),
                  stored::row_major_strides(stored::sizes(box)));
      call.peers.progress();
    }
    if (reader.overflows() > before)
      overflows.insert(overflows.end(), {share[i]["tensor"].integer(), reader.overflows() - before});
  }
  ledger.settle([&] { call.peers.progress(); });
  return pack(overflows);
}

Named<std::int64_t> overflows_in(const Plan& plan, const std::vector<Value>& answers) {
  std::map<std::string, std::int64_t> counts;
  for (const Value& answer : answers) {
    const Shape pairs = unpack<std::int64_t>(answer);
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) counts[plan.tensors.at(pairs[i]).name] += pairs[i + 1];
  }
  return {counts.begin(), counts.end()};
}

}  // namespace meshwright
