#include "model/nn/modules/latent_attention.h"

#include <cmath>

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

/// Rotates, and gives every head's key the part that all share.
Matrix join_heads(Builder& b, const LatentAttention::Config& config, const Matrix& queries, const Matrix& latent,
                  const Matrix& shared) {
  const std::int64_t heads = b.share(config.heads);
  const Matrix table = b.inputs.at(1);
  const Matrix qkv =
      b.tape.variable("qkv", b.tokens, heads * (2 * (config.plain_dim + config.rope_dim) + config.value_dim), b.dtype);
  const std::vector<std::int64_t> integers = {
      b.tokens,         b.tokens / b.context.micro, heads, config.plain_dim, config.rope_dim,
      config.value_dim, config.interleaved_rope};
  b.kernel(kernels::kLatentRotary, {queries.read(), latent.read(), shared.read(), table.read(), qkv.write()}, integers);
  b.tape.on_backward([=, &b] {
    std::vector<Operand> operands;
    for (const Matrix& input : {queries, latent, shared}) {
      b.tape.set_gradient(input, b.tape.like(input, "d_heads"));
      operands.push_back(b.tape.gradient(input).write());
    }
    operands.insert(operands.end(), {table.read(), b.tape.gradient(qkv).read()});
    b.kernel(kernels::kLatentRotaryBackward, std::move(operands), integers);
  });
  return qkv;
}

}  // namespace

Indexer::Indexer(const std::string& name, std::int64_t hidden, std::int64_t query_rank, std::int64_t its_heads,
                 std::int64_t its_head_dim)
    : heads(its_heads),
      head_dim(its_head_dim),
      queries(Linear::replicated(name + ".wq_b", heads * head_dim, query_rank)),
      keys(Linear::replicated(name + ".wk", head_dim, hidden)),
      key_norm(name + ".k_norm", head_dim, {.centred = true, .bias = true}),
      head_weights(Linear::replicated(name + ".weights_proj", heads, hidden)) {
  for (Parameter* part : {&queries.weight, &keys.weight, &*key_norm.weight, &*key_norm.bias, &head_weights.weight}) {
    part->frozen = true;
    part->adaptable = false;
  }
}

Matrix Indexer::forward(Builder& b, const Matrix& x) const { return key_norm.forward(b, keys.forward(b, x)); }

Matrix Indexer::choose(Builder& b, const Matrix& x, const Matrix& query_latent, std::int64_t count) const {
  const Context& context = b.context;
  Matrix chosen = b.tape.variable("chosen_keys", x.rows, std::min(count, context.seq), DType::kInt32);
  b.tape.without_gradient([&] {
    const Matrix asked = queries.forward(b, query_latent), weights = head_weights.forward(b, x);
    const Matrix all_keys = b.collective(CollectiveKind::kAllGather, context.cp, b.gather_tokens(forward(b, x)));
    const double pairs =
        Mask{}.pairs(context.seq, context.documents) * static_cast<double>(x.rows) / static_cast<double>(context.seq);
    const std::vector<Operand> operands = {asked.read(), weights.read(), all_keys.read(), chosen.write()};
    // Each pair's score is written, and read again to choose among them.
    const double bytes = traffic_of(operands) + 2 * pairs * static_cast<double>(size_of(DType::kFloat32));
    b.kernel("choose_keys", operands, {}, {},
             {Work::Kind::kAttention, b.dtype, 2 * pairs * static_cast<double>(heads * head_dim), bytes});
    chosen = b.gather_tokens(chosen);
  });
  return chosen;
}

LatentAttention::LatentAttention(const Config& its_config)
    : config(its_config), key_value_norm("self_attn.kv_a_layernorm", config.key_value_rank, config.norm) {
  const auto heads_of = [&](std::int64_t width) {
    return TensorSharding::Section{config.heads * width, "attention heads", config.heads};
  };
  core.heads = core.key_value_heads = config.heads;
  core.head_dim = config.plain_dim + config.rope_dim;
  core.value_dim = config.value_dim;
  core.mask.top_keys = config.top_keys;
  core.scale = config.scale_factor / std::sqrt(static_cast<double>(core.head_dim));
  core.dropout = config.dropout;
  if (config.query_rank > 0) {
    query_down = Linear::replicated("self_attn.q_a_proj", config.query_rank, config.hidden, config.bias);
    query_norm.emplace("self_attn.q_a_layernorm", config.query_rank, config.norm);
  }
  const std::int64_t query_input = query_down ? config.query_rank : config.hidden;
  query_up =
      Linear::column(query_down ? "self_attn.q_b_proj" : "self_attn.q_proj", {heads_of(core.head_dim)}, query_input);
  key_value_down = Linear::replicated("self_attn.kv_a_proj_with_mqa", config.key_value_rank + config.rope_dim,
                                      config.hidden, config.bias);
  key_value_up =
      Linear::column("self_attn.kv_b_proj", {heads_of(config.plain_dim + config.value_dim)}, config.key_value_rank);
  output = Linear::row("self_attn.o_proj", config.hidden, heads_of(config.value_dim), config.bias);
  if (config.index_heads > 0)
    indexer.emplace("self_attn.indexer", config.hidden, query_input, config.index_heads, config.index_head_dim);
}

Matrix LatentAttention::forward(Builder& b, const Matrix& x) const {
  const Matrix narrow = query_down && query_norm ? query_norm->forward(b, query_down->forward(b, x)) : x;
  const Matrix queries = query_up.forward(b, narrow);
  const std::vector<Matrix> parts =
      split_columns(b, key_value_down.forward(b, x), {config.key_value_rank, config.rope_dim});
  const Matrix keys = key_value_up.forward(b, key_value_norm.forward(b, parts[0]));
  const Matrix qkv = join_heads(b, config, queries, keys, enter_tensor_parallel(b, parts[1]));
  if (b.recomputes(BlockPart::kMlaUpProjection)) {
    for (const Matrix& expanded : {queries, keys, qkv}) b.tape.forget(expanded);
  }
  return output.forward(b, core.attend(b, qkv, indexer ? indexer->choose(b, x, narrow, config.top_keys) : Matrix{}));
}

}  // namespace meshwright::nn
