#include "model/nn/modules/recurrent.h"

#include "model/nn/operators.h"

namespace meshwright::nn {
namespace {

using Section = TensorSharding::Section;

/// The backward pass makes the chunks' states again, and two products for each of the forward's.
constexpr double kBackwardWork = 3;

std::vector<Parameter> head_parameters(const std::string& mixer, std::initializer_list<std::string_view> names,
                                       const Section& heads) {
  std::vector<Parameter> all;
  for (const std::string_view name : names)
    all.push_back({fmt::format("{}.{}", mixer, name), Parameter::Use::kScale, {heads.size}, {0, {heads}}});
  return all;
}

/// A short causal filter for each channel.
std::vector<Parameter> convolution_parameters(const std::string& mixer, const Linear::Sections& channels,
                                              std::int64_t taps, bool bias) {
  std::int64_t count = 0;
  for (const Section& section : channels) count += section.size;
  std::vector<Parameter> all = {{mixer + ".conv1d.weight", Parameter::Use::kScale, {count, 1, taps}, {0, channels}}};
  if (bias) all.push_back({mixer + ".conv1d.bias", Parameter::Use::kBias, {count}, {0, channels}});
  return all;
}

Weight hold_all(Builder& b, const std::vector<Parameter>& parameters) {
  std::vector<HeldTensor> parts;
  for (const Parameter& parameter : parameters) parts.push_back(b.part_of(parameter, Store::kPartialGradient));
  return b.hold(std::move(parts), 1);
}

/// What sets one recurrence apart. Sizes are of the whole model.
struct Recurrence {
  std::string name;
  const std::vector<Parameter>& by_head;
  const std::vector<Parameter>& convolution;
  const Parameter& norm_weight;
  /// Of the result, and of the gate.
  std::int64_t width;
  std::int64_t chunk;
  /// A token's operations, the float32 numbers of one state, and those that the backward pass keeps for a token.
  double flops;
  std::int64_t state, kept;
  /// The kernels compute the convolution again in the backward pass.
  bool repeats_convolution;
};

Matrix scan(Builder& b, const Recurrence& recurrence, const Matrix& convolved, const Matrix& rates) {
  // Under context parallelism a rank has whole sequences of fewer heads, which comes to as many numbers.
  const std::int64_t chunks = divide_up(b.context.seq, recurrence.chunk) * b.context.micro;
  const std::int64_t state = divide_up(b.share(recurrence.state), b.context.cp.size);
  const Weight weight = hold_all(b, recurrence.by_head);
  const Matrix y = b.tape.variable(recurrence.name, b.tokens, b.share(recurrence.width), b.dtype);
  const Matrix kept = b.tape.variable("decays", b.tokens, b.share(recurrence.kept), DType::kFloat32);
  const double flops = recurrence.flops * static_cast<double>(b.tokens) / b.context.tp.size;
  const auto run = [=, &b](const std::string& name, std::vector<Operand> operands, double times) {
    // The states are written by one kernel and read by the next.
    const Matrix states = b.tape.variable("states", chunks, state, DType::kFloat32);
    operands.insert(operands.end(), {convolved.read(), rates.read(), weight.value.read(), states.write()});
    const double bytes = traffic_of(operands) + (2 * times - 1) * static_cast<double>(states.bytes());
    b.kernel(name, std::move(operands), {}, {}, {Work::Kind::kAttention, b.dtype, flops * times, bytes});
  };
  run(recurrence.name, {y.write(), kept.write()}, 1);
  b.tape.on_backward([=, &b, name = recurrence.name] {
    const Matrix dx = b.tape.like(convolved, "d_convolved"), drates = b.tape.like(rates, "d_rates");
    std::vector<Operand> operands = {b.tape.gradient(y).read(), kept.read(), dx.write(), drates.write()};
    const Matrix term = weight.gradient ? b.tape.like(weight.gradient, "d_weight") : Matrix{};
    if (term) operands.push_back(term.write());
    run(name + "_backward", std::move(operands), kBackwardWork);
    if (term) b.for_small_weights([&] { b.copy_columns(term, 0, weight.gradient, 0, 1, /*add=*/true); });
    b.contribute(convolved, dx);
    b.contribute(rates, drates);
  });
  return y;
}

/// From the input projection to the output projection. As in Megatron, context-parallel ranks trade positions for heads
/// and back.
Matrix mix(Builder& b, const Recurrence& recurrence, const Matrix& projected) {
  const std::int64_t gate = b.share(recurrence.width), channels = b.share(recurrence.convolution.front().shape[0]);
  const std::vector<Matrix> parts = split_columns(b, exchange(b, CollectiveKind::kAllToAll, b.context.cp, projected),
                                                  {gate, channels, projected.width - gate - channels});
  const Matrix convolved = timed_operator(b, "causal_convolution", {parts[1]}, b.tokens, channels, true,
                                          hold_all(b, recurrence.convolution));
  if (recurrence.repeats_convolution) b.tape.forget(convolved);
  const Matrix mixed = scan(b, recurrence, convolved, parts[2]);
  const Weight scale = b.hold({b.part_of(recurrence.norm_weight, Store::kPartialGradient)}, 1);
  const Matrix normed = timed_operator(b, "gated_norm", {mixed, parts[0]}, b.tokens, gate, true, scale);
  b.forget_if_selective(normed);
  return exchange(b, CollectiveKind::kAllToAll, b.context.cp, normed);
}

std::string refuses_heads(std::int64_t heads, std::int32_t tp, std::int32_t cp, std::string_view what) {
  if (cp == 1 || heads % (std::int64_t{tp} * cp) == 0) return "";
  return fmt::format("tp {} x cp {} does not divide the {} {}", tp, cp, heads, what);
}

}  // namespace

Mamba2::Mamba2(const Config& its_config) : config(its_config) {
  const Section heads{config.heads, "Mamba heads", config.heads};
  const Section inner{config.heads * config.head_dim, heads.what, config.heads};
  const Section groups{config.groups * config.state_dim, "Mamba groups", config.groups};
  by_head = head_parameters("mixer", {"dt_bias", "A_log", "D"}, heads);
  convolution =
      convolution_parameters("mixer", {inner, groups, groups}, config.convolution_taps, config.convolution_bias);
  input = Linear::column("mixer.in_proj", {inner, inner, groups, groups, heads}, config.hidden, config.bias);
  norm_weight = {"mixer.norm.weight", Parameter::Use::kScale, {inner.size}, {0, {inner}}};
  output = Linear::row("mixer.out_proj", config.hidden, inner, config.bias);
}

/// Within a chunk: scores for each group, and their product with each head's inputs. Then each head's state is added to
/// and read.
double Mamba2::mixing_flops(std::int64_t seq) const {
  const std::int64_t chunk = std::min(config.chunk, seq), inner = config.heads * config.head_dim;
  return 2 * static_cast<double>(chunk * (config.groups * config.state_dim + inner) + 2 * inner * config.state_dim);
}

std::string Mamba2::refuses(std::int32_t tp, std::int32_t cp) const {
  return refuses_heads(config.heads, tp, cp, "Mamba heads");
}

Matrix Mamba2::forward(Builder& b, const Matrix& x) const {
  const std::int64_t inner = config.heads * config.head_dim;
  const Recurrence recurrence{"state_space_scan",
                              by_head,
                              convolution,
                              norm_weight,
                              inner,
                              config.chunk,
                              mixing_flops(b.context.seq),
                              inner * config.state_dim,
                              config.heads,
                              /*repeats_convolution=*/true};
  return output.forward(b, mix(b, recurrence, input.forward(b, x)));
}

GatedDeltaNet::GatedDeltaNet(const Config& its_config) : config(its_config) {
  const Section keys{config.key_heads * config.key_dim, "linear-attention key heads", config.key_heads};
  const Section values{config.value_heads * config.value_dim, keys.what, config.key_heads};
  const Section heads{config.value_heads, keys.what, config.key_heads};
  by_head = head_parameters("linear_attn", {"dt_bias", "A_log"}, heads);
  convolution = convolution_parameters("linear_attn", {keys, keys, values}, config.convolution_taps, false);
  const auto add_input = [&](const std::string& name, const Linear::Sections& sections) {
    Linear& layer = inputs.emplace_back(Linear::column("linear_attn.in_proj_" + name, sections, config.hidden));
    if (config.fused_inputs) layer.interleave();
  };
  if (config.fused_inputs) {
    add_input("qkvz", {keys, keys, values, values});
    add_input("ba", {heads, heads});
  } else {
    add_input("qkv", {keys, keys, values});
    add_input("z", {values});
    add_input("b", {heads});
    add_input("a", {heads});
  }
  norm_weight = {"linear_attn.norm.weight", Parameter::Use::kScale, {config.value_dim}};
  output = Linear::row("linear_attn.out_proj", config.hidden, values);
}

/// For each value head, within a chunk: keys by keys, queries by keys, the solved system by keys and by values, and
/// scores by the new values. Then the state is read twice and added to.
double GatedDeltaNet::mixing_flops(std::int64_t seq) const {
  const std::int64_t chunk = std::min(kChunk, seq), key = config.key_dim, value = config.value_dim;
  return 2 * static_cast<double>(config.value_heads * (chunk * (3 * key + 2 * value) + 3 * key * value));
}

std::string GatedDeltaNet::refuses(std::int32_t tp, std::int32_t cp) const {
  return refuses_heads(config.key_heads, tp, cp, "linear-attention key heads");
}

Matrix GatedDeltaNet::forward(Builder& b, const Matrix& x) const {
  const std::int64_t inner = config.value_heads * config.value_dim;
  // A token keeps its decay, and its row of the chunk's solved system in 16 bits.
  const Recurrence recurrence{"gated_delta_rule",
                              by_head,
                              convolution,
                              norm_weight,
                              inner,
                              kChunk,
                              mixing_flops(b.context.seq),
                              inner * config.key_dim,
                              config.value_heads * (1 + kChunk / 2),
                              /*repeats_convolution=*/false};
  return output.forward(b, mix(b, recurrence, project(b, x, inputs)));
}

}  // namespace meshwright::nn
