#include "model/nn/modules/attention.h"

#include <cmath>

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

using Section = TensorSharding::Section;

std::optional<Norm> head_norm(const Attention::Config& config, std::string_view of, const Section& heads) {
  const std::string name = fmt::format("{}.{}{}", config.name, of, config.norm_suffix);
  switch (config.head_norm) {
    case Attention::HeadNorm::kNone:
      return std::nullopt;
    case Attention::HeadNorm::kEachHead:
      return Norm::of_each_head(name, config.head_dim, config.norm);
    case Attention::HeadNorm::kAcrossAllHeads:
      return Norm::sharded(name, heads, heads.size, config.norm);
    case Attention::HeadNorm::kEachHeadApart:
      break;
  }
  Norm norm = Norm::sharded(name, {heads.heads, heads.what, heads.heads}, config.head_dim, config.norm);
  norm.weight->shape.push_back(config.head_dim);
  return norm;
}

Matrix rotate(Builder& b, const AttentionCore& core, const Matrix& x) {
  const std::int64_t queries = b.share(core.heads), keys = core.local_key_value_heads(b), width = core.head_dim;
  const auto turn = [=, &b, table = b.inputs.at(1)](const Matrix& from, std::string name, double sign) {
    const Matrix to = b.tape.like(from, std::move(name));
    b.kernel(kernels::kRotary, {from.read(), table.read(), to.write()},
             {x.rows, b.tokens / b.context.micro, queries + 2 * keys, queries + keys, width}, {sign});
    return to;
  };
  const Matrix y = turn(x, "rotated", 1);
  b.tape.on_backward([=, &b] { b.contribute(x, turn(b.tape.gradient(y), "d_rotated", -1)); });
  return y;
}

}  // namespace

Attention::Attention(const Config& its_config) : config(its_config) {
  const std::int64_t width = config.head_dim;
  const Section queries{config.heads * width, "attention heads", config.heads};
  const Section keys{config.key_value_heads * width, "key-value heads", config.key_value_heads, /*shareable=*/true};
  const auto add_input = [&](const std::string& name, const Linear::Sections& sections) {
    Linear& layer = inputs.emplace_back(Linear::column(config.name + "." + name, sections, config.hidden, config.bias));
    if (config.transposed) layer.transpose();
    if (sections.size() > 1 && (config.interleaved || config.gated)) layer.interleave();
  };
  if (config.fused_name.empty()) {
    add_input("q_proj", Linear::Sections(config.gated ? 2 : 1, queries));
    if (config.keys != Keys::kOfAnEarlierLayer) add_input("k_proj", {keys});
    if (config.keys == Keys::kOwn) add_input("v_proj", {keys});
  } else {
    add_input(config.fused_name, {queries, keys, keys});
  }
  query_norm = head_norm(config, "q", queries);
  if (config.keys != Keys::kOfAnEarlierLayer) {
    key_norm = head_norm(config, "k", keys);
    if (config.value_norm) value_norm = Norm::of_each_head("", width, {config.norm.epsilon, false, false, false});
  }
  core.heads = config.heads;
  core.key_value_heads = config.key_value_heads;
  core.head_dim = core.value_dim = width;
  core.mask = config.mask;
  core.scale = 1 / std::sqrt(static_cast<double>(width));
  core.dropout = config.dropout;
  if (config.sinks) {
    core.sinks = {.name = config.name + ".sinks",
                  .use = Parameter::Use::kBias,
                  .shape = {config.heads},
                  .sharding = {0, {{config.heads, queries.what, config.heads}}}};
  }
  output = Linear::row(config.name + "." + config.output_name, config.hidden, queries, config.output_bias);
  if (config.transposed) output.transpose();
}

/// Gives whole, normalised heads of queries, keys and values side by side, and the gate if there is one.
std::pair<Matrix, Matrix> Attention::shape_heads(Builder& b, const Matrix& projected) const {
  const std::int64_t query_width = b.share(config.heads * config.head_dim);
  const std::int64_t key_width = b.share(config.key_value_heads * config.head_dim);
  const std::int64_t whole_keys = core.local_key_value_heads(b) * config.head_dim;
  if (config.keys == Keys::kOfAnEarlierLayer) {
    const Matrix queries = query_norm ? query_norm->forward(b, projected) : projected;
    return {timed_operator(b, "reuse_keys", {queries}, b.tokens, query_width + 2 * whole_keys, false), {}};
  }
  const bool shared = key_width < whole_keys;
  if (!query_norm && !shared && !config.gated && config.keys == Keys::kOwn) return {projected, {}};

  std::vector<std::int64_t> widths(config.keys == Keys::kOwn ? 2 : 1, key_width);
  widths.insert(widths.begin(), config.gated ? 2 : 1, query_width);
  const std::vector<Matrix> parts = split_columns(b, projected, widths);
  const Matrix queries = query_norm ? query_norm->forward(b, parts[0]) : parts[0];
  std::vector<Matrix> rest(parts.begin() + (config.gated ? 2 : 1), parts.end());
  if (key_norm && key_norm->is_sharded()) rest[0] = key_norm->forward(b, rest[0]);
  // As in Megatron, each rank projects an equal share, and those that have a head between them then gather it.
  if (shared)
    rest = gather_columns(b, b.context.head_sharers.at(static_cast<std::int32_t>(whole_keys / key_width)), rest);
  const Matrix keys = key_norm && !key_norm->is_sharded() ? key_norm->forward(b, rest[0]) : rest[0];
  const Matrix values = value_norm ? value_norm->forward(b, rest.back()) : rest.back();
  return {join_columns(b, {queries, keys, values}), config.gated ? parts[1] : Matrix{}};
}

Matrix Attention::forward(Builder& b, const Matrix& x) const {
  const auto [qkv, gate] = shape_heads(b, project(b, x, inputs));
  Matrix mixed = core.forward(b, config.rotary ? rotate(b, core, qkv) : qkv);
  if (gate) mixed = timed_operator(b, "attention_gate", {mixed, gate}, mixed.rows, mixed.width, true);
  return output.forward(b, mixed);
}

}  // namespace meshwright::nn
