#include "model/frameworks/common/arranger.h"

#include <algorithm>
#include <numeric>

#include "model/base/rounding.h"
#include "model/base/units.h"
#include "model/checkpoint/scales.h"
#include "model/mesh/read_layout.h"

namespace meshwright::reshard {
namespace {

std::int64_t elements_of(const std::vector<WeightBlock>& blocks) {
  std::int64_t count = 0;
  for (const WeightBlock& block : blocks) count += elements(local_shape(block.region));
  return count;
}

}  // namespace

Arranger::Arranger(const ModelWeights& model, const Field& keys, const std::vector<DType>& dtypes)
    : weights(model), side(keys) {
  for (const DType dtype : dtypes) result.forms.push_back({dtype});
}

Degrees Arranger::read_degrees(const std::vector<std::string>& allowed, std::vector<std::string> own_keys) const {
  own_keys.insert(own_keys.end(), {"layout", "parallel", "ranks", "dtype"});
  side.allow_only(own_keys);
  const Field parallel = side["parallel"];
  parallel.allow_only(allowed);
  const auto degree = [&](std::string_view key, int fallback) {
    return static_cast<int>(parallel[key].integer_or(fallback, 1, limits::kRanks));
  };
  const Degrees degrees{degree("dp", 1), degree("tp", 1),  degree("pp", 1),   degree("cp", 1),
                        degree("ep", 1), degree("etp", 0), degree("shard", 0)};
  if (std::int64_t{degrees.tp} * degrees.pp * degrees.cp > limits::kRanks)
    parallel.fail("the limit is {} ranks", format_count(limits::kRanks));
  return degrees;
}

int Arranger::read_copies(const Field& given, std::int64_t ranks_each) const {
  if (given) return static_cast<int>(given.integer(1, limits::kRanks));
  return side["ranks"] ? static_cast<int>(std::max<std::int64_t>(1, std::ssize(read_ranks(side["ranks"])) / ranks_each))
                       : 1;
}

void Arranger::read_side_ranks(std::int64_t count) {
  if (count > limits::kRanks) side["parallel"].fail("the limit is {} ranks", format_count(limits::kRanks));
  ranks_ = side["ranks"] ? read_ranks(side["ranks"]) : make_mesh({count}).ranks;
  if (std::ssize(ranks_) != count) {
    side["ranks"].fail("found {}, but the parallel degrees take {}", format_count(std::ssize(ranks_), "rank"), count);
  }
}

void Arranger::require_divisible(std::string_view degree, std::int64_t parts, std::int64_t count,
                                 std::string_view what) const {
  if (count % parts != 0) side["parallel"][degree].fail("{} {} cannot be cut in {} equal parts", count, what, parts);
}

void Arranger::require_experts(int ep) const {
  if (ep > 1 && weights.network.experts() == 0) side["parallel"]["ep"].fail("the model has no experts");
}

void Arranger::note(const std::string& text) {
  if (std::find(result.notes.begin(), result.notes.end(), text) == result.notes.end()) result.notes.push_back(text);
}

WeightBlock Arranger::share(WeightBlock block, const Parameter& parameter, Fraction tp) const {
  const TensorSharding& sharding = parameter.sharding;
  if (!sharding || tp.parts == 1) return block;
  // With one key-value head, the sections have a single turn each.
  const bool interleaved = sharding.interleaved && sharding.sections.back().heads != 1;
  std::vector<Interval> kept;
  std::int64_t start = 0;
  for (const TensorSharding::Section& section : sharding.sections) {
    Fraction part = tp;
    if (section.shareable && tp.parts > section.heads && !interleaved) {
      if (tp.parts % section.heads != 0)
        side["parallel"]["tp"].fail("it must divide the {} {}, or be a multiple of them", section.heads, section.what);
      part = {tp.index / (tp.parts / section.heads), section.heads};
    } else if (section.heads > 0) {
      require_divisible("tp", tp.parts, section.heads, section.what);
    } else if (section.size % tp.parts != 0) {
      require_divisible("tp", tp.parts, section.size, "channels of " + parameter.name);
    }
    const Interval piece = split_piece(section.size, part.parts, part.index);
    kept.push_back({start + piece.start, piece.size});
    start += section.size;
  }
  block.region[sharding.dim] = interleaved ? std::vector{split_piece(start, tp.parts, tp.index)} : kept;
  return block;
}

WeightBlock Arranger::share(std::size_t layer, const Parameter& parameter, Fraction tp) const {
  return share({weights.id_of(layer, parameter), whole_region(parameter.shape)}, parameter, tp);
}

std::vector<WeightBlock> Arranger::expert_shares(std::size_t layer, const std::vector<const Parameter*>& parameters,
                                                 Interval experts, Fraction tp) const {
  std::vector<WeightBlock> blocks;
  if (experts.size > 0 && parameters.size() == 1 && parameters[0]->name.find('*') == std::string::npos) {
    blocks.push_back(share(layer, *parameters[0], tp));
    blocks[0].region.front() = {experts};
    return blocks;
  }
  for (std::int64_t expert = experts.start; expert < experts.end(); ++expert) {
    for (const Parameter* parameter : parameters)
      blocks.push_back(share(weights.expert(layer, *parameter, expert), *parameter, tp));
  }
  return blocks;
}

void Arranger::add(int position, const std::string& name, const std::vector<WeightBlock>& blocks) {
  Shape shape = local_shape(blocks.front().region);
  for (std::size_t i = 1; i < blocks.size(); ++i) shape.front() += local_shape(blocks[i].region).front();
  add_shaped(position, name, blocks, std::move(shape));
}

void Arranger::add_experts(int position, const std::string& name, const Parameter& like,
                           const std::vector<WeightBlock>& blocks, std::int64_t stacked) {
  if (blocks.empty()) return;
  Shape shape = {elements_of(blocks) / std::max<std::int64_t>(stacked, 1)};
  if (like.use == Parameter::Use::kMatmul) {
    shape.push_back(local_shape(blocks.front().region).back());
    shape.front() /= shape.back();
  }
  if (stacked > 0) shape.insert(shape.begin(), stacked);
  add_shaped(position, name, blocks, std::move(shape));
}

void Arranger::add_share(int position, const std::string& name, std::size_t layer, const Parameter& parameter,
                         Fraction tp, std::int64_t vocabulary_unit) {
  if (!parameter.sharding || !parameter.sharding.sections.front().vocabulary)
    return add(position, name, {share(layer, parameter, tp)});
  WeightBlock block = share(layer, parameter, {});
  Interval& rows = block.region.front().front();
  const std::int64_t padded = round_up(rows.size, vocabulary_unit), each = padded / tp.parts;
  require_divisible("tp", tp.parts, padded, "rows of the padded vocabulary");
  const std::int64_t start = std::min(rows.size, tp.index * each);
  rows = {start, std::min(each, rows.size - start)};
  Shape shape = local_shape(block.region);
  shape.front() = each;
  add_local(position, name, {block}, std::move(shape));
}

void Arranger::add_shaped(int position, const std::string& name, const std::vector<WeightBlock>& blocks, Shape shape) {
  std::vector<WeightBlock> scales;
  for (const WeightBlock& block : blocks) {
    if (weights.scales[block.tensor] != kNone) scales.push_back(scales_of(block));
  }
  add_local(position, name, blocks, shape);
  if (scales.empty()) return;
  if (scales.size() != blocks.size() || shape.size() < 2)
    side["layout"].fail("{} is made of tensors with and without FP8 scales; give a wider dtype", name);
  shape.back() = local_shape(scales.front().region).back();
  shape[shape.size() - 2] = 1;
  shape[shape.size() - 2] = elements_of(scales) / elements(shape);
  add_local(position, name + std::string(kScaleSuffix), scales, std::move(shape));
}

WeightBlock Arranger::scales_of(const WeightBlock& block) const {
  const Tensor& tensor = weights.tensors[block.tensor];
  WeightBlock scales{weights.scales[block.tensor], block.region};
  for (std::size_t dim = tensor.shape.size() - 2; dim < tensor.shape.size(); ++dim) {
    for (Interval& kept : scales.region[dim]) {
      if (kept.start % kScaleBlock != 0 || (kept.end() % kScaleBlock != 0 && kept.end() != tensor.shape[dim])) {
        side["parallel"].fail(
            "a rank's share of {} ends inside one of its FP8 blocks of {}; give fewer ranks or a wider dtype",
            tensor.name, kScaleBlock);
      }
      kept = {kept.start / kScaleBlock, divide_up(kept.size, kScaleBlock)};
    }
  }
  return scales;
}

void Arranger::add_local(int position, std::string name, const std::vector<WeightBlock>& blocks, Shape shape) {
  if (std::ssize(result.holdings) + std::ssize(blocks) > kMostShards)
    side["parallel"].fail("the layout has more than {} shards", format_count(kMostShards));
  const auto local = static_cast<std::int32_t>(result.locals.size());
  const DType dtype = result.forms[blocks.front().tensor].dtype;
  std::int64_t offset = 0;
  for (const WeightBlock& block : blocks) {
    if (result.forms[block.tensor].dtype != dtype)
      side["dtype"].fail("missing; {} is made of tensors of several types", name);
    result.holdings.push_back({block.tensor, ranks_[position], block.region, local, offset});
    offset += elements(local_shape(block.region));
  }
  result.locals.push_back({ranks_[position], std::move(name), std::move(shape), dtype});
}

std::string prefix_of(const Layer& layer) { return layer.full_name({}); }

std::int64_t block_number(const Network& network, std::size_t layer) {
  const auto first = network.layers.begin();
  return std::count_if(first, first + static_cast<std::ptrdiff_t>(layer),
                       [](const Layer& one) { return one.is_block(); });
}

}  // namespace meshwright::reshard
