#include "exec/runtime/checkpoint/digests.h"

#include <cstring>
#include <map>
#include <numeric>

#include "exec/launch/message.h"
#include "exec/launch/peers.h"
#include "exec/runtime/checkpoint/outputs.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/load/planner.h"
#include "model/checkpoint/reader.h"
#include "model/checkpoint/strided.h"

namespace meshwright {
namespace {

constexpr std::int64_t kSlabElements = 1 << 18;

/// SplitMix64's finaliser.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// `read` fills memory with a part of the box, row-major.
template <typename Read>
std::uint64_t digest_of(const Shape& shape, const Box& box, DType dtype, Peers& peers, Read&& read) {
  const Shape strides = stored::row_major_strides(shape);
  const std::int64_t width = size_of(dtype);
  std::vector<std::byte> data(std::min(stored::volume(box), kSlabElements) * width);
  std::uint64_t sum = 0;
  for (const Box& slab : stored::slabs_of(box, stored::row_major_strides(stored::sizes(box)), kSlabElements)) {
    read(slab, data.data());
    const std::int64_t first = stored::offset_within(slab, stored::whole(shape), strides);
    const stored::Walk walk(stored::sizes(slab), stored::row_major_strides(stored::sizes(slab)), strides);
    walk.for_each_run([&](std::int64_t local, std::int64_t global) {
      for (std::int64_t i = 0; i < walk.run; ++i) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &data[(local + i) * width], width);
        sum += mix(mix(first + global + i + 1) + bits);
      }
    });
    peers.progress();
  }
  return sum;
}

/// The distinct boxes of the outputs, numbered alike on every rank.
struct OutputBoxes {
  explicit OutputBoxes(const ServiceCall& call) : numbers(call.plan->tensors.size()), dtypes(numbers.size()) {
    for (Rank rank = 0; rank < call.plan->ranks(); ++rank) {
      for (const OutputPart& part : output_parts(*call.plan, call.program->membership, rank)) {
        count += numbers[part.tensor].emplace(part.box, count).second ? 1 : 0;
        dtypes[part.tensor] = part.dtype;
      }
    }
  }

  std::vector<std::map<Box, std::uint64_t>> numbers;  // by tensor
  std::vector<DType> dtypes;
  std::uint64_t count = 0;
};

StoredTensor tensor_of_chunk(const Value& told, const Tensor& tensor) {
  const Chunk chunk{unpack<Interval>(told["box"]), static_cast<std::int32_t>(told["file"].integer()),
                    told["offset"].integer(), unpack<std::int64_t>(told["strides"])};
  return {tensor.name, tensor.shape, static_cast<DType>(told["dtype"].integer()), "", {chunk}};
}

/// Pairs of a box's number, and what this rank's chunks add to its digest.
std::vector<std::uint64_t> digests_of_files(const ServiceCall& call, const OutputBoxes& boxes) {
  Checkpoint files{.folder = "/"};
  for (const std::string& path : call.plan->files) files.files.push_back({path.substr(1)});
  CheckpointReader reader(files);
  std::vector<std::uint64_t> pairs;
  for (const Value& told : call.request.items().at(call.peers.rank()).items()) {
    const std::int64_t id = told["tensor"].integer();
    const StoredTensor tensor = tensor_of_chunk(told, call.plan->tensors.at(id));
    const auto read = [&](const Box& slab, std::byte* to) {
      reader.read(tensor, slab, boxes.dtypes[id], to, stored::row_major_strides(stored::sizes(slab)));
    };
    for (const auto& [box, number] : boxes.numbers[id]) {
      const auto both = stored::overlap(box, tensor.chunks[0].box);
      if (both) pairs.insert(pairs.end(), {number, digest_of(tensor.shape, *both, boxes.dtypes[id], call.peers, read)});
    }
  }
  return pairs;
}

}  // namespace

ServiceRequest digest_check_request(const Plan& plan, Folder& gathered) {
  const Checkpoint checkpoint = with_slices_of(plan, survey_checkpoint(gathered));
  std::vector<std::vector<Rank>> viewers(checkpoint.files.size());
  for (std::size_t file = 0; file < viewers.size(); ++file) {
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      if (gathered.is_seen_by(rank, checkpoint.files[file].name)) viewers[file].push_back(rank);
    }
  }
  std::vector<Value> shares(plan.ranks(), Value::list());
  for (TensorId id = 0; id < std::ssize(plan.tensors); ++id) {
    const StoredTensor& tensor = checkpoint.tensor(plan.tensors[id].name_in_source());
    for (const Chunk& chunk : tensor.chunks) {
      const std::vector<Rank>& ranks = viewers[chunk.file];
      shares[ranks.at((id + chunk.file) % ranks.size())].push(Value::map({{"tensor", id},
                                                                          {"dtype", static_cast<int>(tensor.dtype)},
                                                                          {"box", pack(chunk.box)},
                                                                          {"file", chunk.file},
                                                                          {"offset", chunk.offset},
                                                                          {"strides", pack(chunk.strides)}}));
    }
  }
  return {"check_digests", Value::list(shares)};
}

Value check_digests(const ServiceCall& call) {
  const OutputBoxes boxes(call);
  std::vector<Rank> everyone(call.ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  std::vector<std::uint64_t> expected(boxes.count);
  for (const Value& packed : call.peers.all_gather(everyone, pack(digests_of_files(call, boxes)))) {
    const std::vector<std::uint64_t> pairs = unpack<std::uint64_t>(packed);
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) expected.at(pairs[i]) += pairs[i + 1];
  }
  std::int64_t all = 0, wrong = 0;
  std::string first;
  for (const OutputPart& part : output_parts(*call.plan, call.program->membership, call.peers.rank())) {
    const Tensor& tensor = call.plan->tensors[part.tensor];
    const auto read = [&](const Box& slab, std::byte* to) { read_output(*call.memory, part, slab, to); };
    all += stored::volume(part.box);
    if (digest_of(tensor.shape, part.box, part.dtype, call.peers, read) ==
        expected[boxes.numbers[part.tensor].at(part.box)])
      continue;
    wrong += stored::volume(part.box);
    if (first.empty())
      first = fmt::format("on rank {}, some of {}{} differs from the files", call.peers.rank(), tensor.name,
                          stored::describe(part.box));
  }
  return Value::map({{"elements", all}, {"wrong", wrong}, {"first", first}});
}

}  // namespace meshwright
