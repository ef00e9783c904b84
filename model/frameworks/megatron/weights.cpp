#include <algorithm>
#include <numeric>

#include "model/base/rounding.h"
#include "model/base/text.h"
#include "model/frameworks/common/arranger.h"
#include "model/frameworks/megatron/parameters.h"

// Megatron Core's GPTModel, as one rank's state_dict has it.
namespace meshwright::reshard {
namespace {

constexpr std::int64_t kVocabularyUnit = 128;  // times tp: the default of make_vocab_size_divisible_by

/// Where the stages do not divide the layers, the first and the last have fewer, as they hold the embedding and head.
Shape default_layers(std::int64_t blocks, std::int64_t stages) {
  Shape layers(stages, divide_up(blocks, stages));
  const std::int64_t ends = blocks - (stages - 2) * layers.front();
  if (stages > 1 && ends >= 2) {
    std::tie(layers.front(), layers.back()) = std::pair(ends - ends / 2, ends / 2);
    return layers;
  }
  for (std::int64_t stage = 0; stage < stages; ++stage)
    layers[stage] = split_piece(blocks, stages, stage, SplitRule::kBalanced).size;
  return layers;
}

/// A range of the rows of these blocks.
std::vector<WeightBlock> rows_of(const std::vector<WeightBlock>& blocks, Interval rows) {
  std::vector<WeightBlock> kept;
  std::int64_t passed = 0;
  for (const WeightBlock& block : blocks) {
    const Interval own = block.region.front().front();
    const std::int64_t first = std::max(rows.start, passed), end = std::min(rows.end(), passed + own.size);
    if (first < end) kept.emplace_back(block).region.front() = {{own.start + first - passed, end - first}};
    passed += own.size;
  }
  return kept;
}

/// Ranks run through tp, then cp, dp and pp; for experts, through etp, then ep and their copies. Virtual stages are
/// dealt out to the pipeline's ranks in turn.
class MegatronLayout final : public WeightLayout {
 public:
  explicit MegatronLayout(Arranger& arranger)
      : arranger_(arranger),
        network_(arranger.weights.network),
        degrees_(arranger.read_degrees({"dp", "tp", "pp", "cp", "ep", "etp"}, {"pipeline", "transformer_impl"})),
        local_(reads_local_layers(arranger.side["transformer_impl"])) {
    const std::int64_t replica = std::int64_t{degrees_.tp} * degrees_.pp * degrees_.cp;
    arranger.read_side_ranks(replica * arranger.read_copies(arranger.side["parallel"]["dp"], replica));
    if (degrees_.etp == 0) degrees_.etp = degrees_.tp;
    arranger.require_experts(degrees_.ep);
    arranger.require_divisible("ep", degrees_.ep, network_.experts(), "experts");
    arranger.require_divisible("ep", std::int64_t{degrees_.ep} * degrees_.etp, stage_ranks(),
                               "ranks of a stage, which ep times etp must divide,");
    read_stages(arranger.side["pipeline"]);
  }

  Site site_of(std::size_t layer) const override {
    const std::int64_t block = block_number(network_, layer), stages = std::ssize(ends_);
    const std::int64_t after = std::upper_bound(ends_.begin(), ends_.end(), block) - ends_.begin();
    const bool is_block = network_.layers[layer].is_block();
    const std::int64_t stage = !is_block && block == 0 ? 0 : std::min(after, stages - 1);
    std::string prefix = stages > degrees_.pp ? fmt::format("model{}.", stage / degrees_.pp) : "";
    if (is_block) prefix += fmt::format("decoder.layers.{}.", block - (stage > 0 ? ends_[stage - 1] : 0));
    return {stage % degrees_.pp, prefix};
  }

  void add_layer(std::size_t layer) override {
    const auto [pipeline_rank, prefix] = site_of(layer);
    const std::vector<MegatronParameter> parameters = megatron_parameters(network_.layers[layer]);
    for (int within = 0; within < stage_ranks(); ++within) {
      const int position = static_cast<int>(pipeline_rank) * stage_ranks() + within;
      for (const MegatronParameter& parameter : parameters) {
        // A tied head has a copy of the embedding only where it is on another rank.
        if (!parameter.parts.front()->tied || pipeline_rank > 0) add(position, layer, prefix, parameter);
      }
    }
  }

 private:
  int stage_ranks() const { return arranger_.positions() / degrees_.pp; }

  void read_stages(const Field& pipeline) {
    pipeline.allow_only({"chunks", "layers"});
    const std::vector<Field> given = pipeline["layers"].items();
    const std::int64_t blocks = network_.blocks();
    const std::int64_t chunks =
        pipeline["chunks"].integer_or(std::max<std::int64_t>(1, std::ssize(given) / degrees_.pp), 1, kMostLayers);
    const std::int64_t stages = chunks * degrees_.pp;
    if (chunks > 1 && degrees_.pp == 1) pipeline.fail("virtual stages need pp above 1");
    for (const Field& count : given) ends_.push_back(count.integer(0, blocks));
    if (given.empty()) {
      if (stages > std::max<std::int64_t>(blocks, 1))
        arranger_.side["parallel"]["pp"].fail("the model has only {} layers for {} stages", blocks, stages);
      ends_ = default_layers(blocks, stages);
      if (blocks % stages != 0) {
        arranger_.note(fmt::format("Megatron's {} stages are taken to have {} layers; {} gives others.", stages,
                                   format_shape(ends_), pipeline["layers"].key()));
      }
    }
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    if (std::ssize(ends_) != stages || ends_.back() != blocks)
      pipeline["layers"].fail("give a count for each of {} stages, {} in all", stages, blocks);
  }

  void add(int position, std::size_t layer, const std::string& prefix, const MegatronParameter& parameter) {
    const Parameter& first = *parameter.parts.front();
    const Fraction tp{position % degrees_.tp, degrees_.tp};
    const std::string name = prefix + (local_ ? parameter.local_name : parameter.name);
    if (parameter.foreign && position % stage_ranks() == 0) {
      arranger_.note(
          fmt::format("Megatron's form of {} is not known, so each rank's share keeps the checkpoint's.", first.name));
    }
    if (first.experts > 0) return add_experts(position, layer, name, parameter);
    if (parameter.groups > 0) return arranger_.add(position, name, own_rows(layer, parameter, tp));
    if (parameter.parts.size() == 1) {
      return arranger_.add_share(position, name, layer, first, tp, kVocabularyUnit * degrees_.tp);
    }
    std::vector<WeightBlock> blocks;
    for (const Parameter* part : parameter.parts) blocks.push_back(arranger_.share(layer, *part, tp));
    arranger_.add(position, name, blocks);
  }

  /// With more ranks than key-value heads, a head's rows are spread over several ranks, wherever that cuts them.
  std::vector<WeightBlock> own_rows(std::size_t layer, const MegatronParameter& parameter, Fraction tp) const {
    const TensorSharding::Section& queries = parameter.parts.front()->sharding.sections.front();
    arranger_.require_divisible("tp", tp.parts, queries.heads, queries.what);
    if (parameter.groups % tp.parts != 0 && tp.parts % parameter.groups != 0)
      arranger_.side["parallel"]["tp"].fail("it must divide the {} key-value heads, or be a multiple of them",
                                            parameter.groups);
    std::int64_t rows = 0;
    for (const Parameter* part : parameter.parts) rows += part->shape.front();
    arranger_.require_divisible("tp", tp.parts, rows, "rows of queries, keys and values");
    return rows_of(rows_by_group(arranger_.weights, layer, parameter), split_piece(rows, tp.parts, tp.index));
  }

  /// Transformer Engine's grouped layers number each weight; Megatron's own have a module for each expert.
  void add_experts(int position, std::size_t layer, const std::string& name, const MegatronParameter& parameter) {
    const Parameter& first = *parameter.parts.front();
    const Fraction etp{position % degrees_.etp, degrees_.etp};
    const Interval own = split_piece(first.experts, degrees_.ep, position / degrees_.etp % degrees_.ep);
    for (std::int64_t index = 0; index < own.size; ++index) {
      std::string numbered = name;
      if (local_ && name.find("linear_fc") != std::string::npos) {
        numbered.insert(name.rfind("linear_fc"), fmt::format("local_experts.{}.", index));
      } else {
        numbered += std::to_string(index);
      }
      arranger_.add_experts(position, numbered, first,
                            arranger_.expert_shares(layer, parameter.parts, {own.start + index, 1}, etp), 0);
    }
  }

  Arranger& arranger_;
  const Network& network_;
  Degrees degrees_;
  bool local_;
  Shape ends_;  // by stage, the blocks up to its end
};

}  // namespace

std::unique_ptr<WeightLayout> megatron_layout(Arranger& arranger, const PlanContext* /*context*/) {
  return std::make_unique<MegatronLayout>(arranger);
}

}  // namespace meshwright::reshard
