#include "model/frameworks/common/arranger.h"

#include <algorithm>

#include "model/base/rounding.h"
#include "model/base/units.h"
#include "model/frameworks/common/llama_like.h"
#include "model/mesh/read_layout.h"

namespace meshwright::reshard {

Arranger::Arranger(const ModelWeights& model, const Field& keys) : weights(model), side(keys) {
  if (side["dtype"]) dtype_ = read_dtype(side["dtype"]);
  for (TensorId tensor = 0; tensor < std::ssize(weights.tensors); ++tensor) result.forms.push_back({dtype_of(tensor)});
}

Degrees Arranger::read_degrees(const std::vector<std::string>& allowed) {
  side.allow_only({"layout", "parallel", "ranks", "dtype"});
  const Field parallel = side["parallel"];
  parallel.allow_only(allowed);
  const auto degree = [&](std::string_view key, int fallback) {
    return static_cast<int>(parallel[key].integer_or(fallback, 1, limits::kRanks));
  };
  Degrees degrees{degree("dp", 1), degree("tp", 1),  degree("pp", 1),   degree("cp", 1),
                  degree("ep", 1), degree("etp", 0), degree("shard", 0)};
  const std::int64_t replica = std::int64_t{degrees.tp} * degrees.pp * degrees.cp;
  if (!parallel["dp"] && side["ranks"]) {
    degrees.dp = static_cast<int>(std::max<std::int64_t>(1, std::ssize(read_ranks(side["ranks"])) / replica));
  }
  if (replica > limits::kRanks / degrees.dp) parallel.fail("the limit is {} ranks", format_count(limits::kRanks));
  read_side_ranks(degrees.ranks());
  return degrees;
}

void Arranger::read_side_ranks(std::int64_t count) {
  ranks_ = side["ranks"] ? read_ranks(side["ranks"]) : make_mesh({count}).ranks;
  if (std::ssize(ranks_) != count) {
    side["ranks"].fail("found {}, but the parallel degrees take {}", format_count(std::ssize(ranks_), "rank"), count);
  }
}

void Arranger::require_llama_like() const {
  if (!is_llama_like(weights.network)) {
    side["layout"].fail("{} is known only for models built like Llama, and {} is not; hf and fsdp2 take any model",
                        side["layout"].text(), weights.network.name);
  }
}

void Arranger::require_divisible(std::string_view degree, std::int64_t parts, std::int64_t count,
                                 std::string_view what) const {
  if (count % parts != 0) side["parallel"][degree].fail("{} {} cannot be cut in {} equal parts", count, what, parts);
}

Block Arranger::share(std::size_t layer, const Parameter& parameter, Fraction fraction, std::int64_t copy) const {
  Block block{weights.id_of(layer, parameter, copy), whole_region(parameter.shape)};
  if (parameter.sharding) {
    const int dim = parameter.sharding.dim;
    const std::int64_t size = parameter.shape[dim];
    if (size % fraction.parts != 0) {
      require_divisible("tp", fraction.parts, size, (dim == 0 ? "rows of " : "columns of ") + parameter.name);
    }
    block.region[dim] = {split_piece(size, fraction.parts, fraction.index)};
  }
  return block;
}

void Arranger::add(int position, std::string name, const std::vector<Block>& blocks, std::int64_t stacked) {
  if (blocks.empty()) return;
  check_size(blocks.size());
  LocalTensor local{ranks_[position], std::move(name), local_shape(blocks.front().region), dtype_of(blocks[0].tensor)};
  local.shape.front() = 0;
  for (const Block& block : blocks) {
    const auto index = static_cast<std::int32_t>(result.locals.size());
    result.holdings.push_back({block.tensor, local.rank, block.region, index, elements(local.shape)});
    result.forms[block.tensor].dtype = local.dtype;
    local.shape.front() += block.region.front().front().size;
  }
  if (stacked > 0) {
    local.shape.front() /= stacked;
    local.shape.insert(local.shape.begin(), stacked);
  }
  result.locals.push_back(std::move(local));
}

void Arranger::add_flat(int position, const std::vector<Block>& pieces) {
  if (pieces.empty()) return;
  check_size(pieces.size());
  const TensorId tensor = pieces.front().tensor;
  std::int64_t count = 0;
  for (const Block& piece : pieces) {
    result.holdings.push_back(
        {tensor, ranks_[position], piece.region, static_cast<std::int32_t>(result.locals.size()), count});
    count += elements(local_shape(piece.region));
  }
  result.locals.push_back({ranks_[position], weights.tensors[tensor].name, {count}, dtype_of(tensor)});
}

void Arranger::add_vocabulary(int position, std::string name, TensorId tensor, std::int64_t unit, Fraction fraction) {
  Block block{tensor, whole_region(weights.tensors[tensor].shape)};
  Interval& rows = block.region.front().front();
  const std::int64_t padded = round_up(rows.size, unit), each = padded / fraction.parts;
  require_divisible("tp", fraction.parts, padded, "rows of the padded vocabulary");
  const std::int64_t start = std::min(rows.size, fraction.index * each);
  rows = {start, std::min(each, rows.size - start)};
  add(position, std::move(name), {block});
  result.locals.back().shape.front() = each;
}

void Arranger::add_everywhere(const Layout& matrices) {
  check_size(weights.tensors.size() * ranks_.size());
  result.forms.clear();
  for (TensorId id = 0; const Tensor& tensor : weights.tensors) {
    result.add(tensor.name, tensor.shape, dtype_of(id++), matrices);
  }
}

void Arranger::check_size(std::size_t more) const {
  if (result.holdings.size() + more > kMostShards) {
    side["parallel"].fail("the layout has more than {} shards", format_count(kMostShards));
  }
}

}  // namespace meshwright::reshard
