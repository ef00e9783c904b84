#include "model/training/layers/library.h"

#include <numeric>

#include "model/plan/kernels.h"
#include "model/training/layers/operators.h"
#include "model/training/layers/rotary.h"

namespace meshwright::training {
namespace {

using Kind = Layer::Kind;

constexpr std::array<std::string_view, 7> kKindNames = {"embedding", "positions", "rotary", "block",
                                                        "norm",      "head",      "layer"};

std::int64_t rotary_width(const Transformer& sizes) { return sizes.latent ? sizes.latent->rope_dim : sizes.head_dim; }

Matrix embedding(LayerBuilder& b) {
  const Batch& batch = b.setting.job.batch;
  const std::int64_t hidden = b.setting.sizes().hidden;
  const Weight table = b.hold({b.cut(*b.layer.find(Role::kEmbedding), 0)}, hidden);
  const Matrix ids = b.token_ids(), term = b.tape.variable("embedded", b.tokens, hidden, b.dtype);
  const std::vector<Index> integers = {
      {batch.micro}, {batch.seq}, {hidden}, b.first_of_share(b.setting.vocabulary), {table.value.rows}};
  const auto bytes = static_cast<double>(term.bytes());
  b.kernel(kernels::kEmbedding, {ids.read(), table.value.read(), term.write()}, integers, {}, {.bytes = 2 * bytes});
  const Matrix y = b.sum_terms(term);
  b.tape.on_backward([=, &b] {
    if (!table.gradient) return;
    const Matrix dy = b.gather_tokens(b.tape.gradient(y));
    std::vector<Index> with_padding = integers;
    // As in transformers, looking the padding token up does not train it.
    if (const Value& padding = b.setting.network().config["pad_token_id"]; padding.type() == Value::Type::kInteger)
      with_padding.push_back({padding.integer() < 0
                                  ? std::max<std::int64_t>(0, b.setting.vocabulary + padding.integer())
                                  : padding.integer()});
    b.tape.for_weights([&] {
      b.kernel(kernels::kEmbeddingGradient, {ids.read(), dy.read(), table.gradient.update()}, with_padding, {},
               {.bytes = 5 * bytes});
    });
  });
  return y;
}

Matrix positions(LayerBuilder& b, const Matrix& x) {
  const Weight table = b.hold({b.whole(*b.layer.find(Role::kPositions), b.uncut_store())}, x.width);
  const Matrix y = b.tape.like(x, "placed");
  const Work work{.bytes = 3 * static_cast<double>(x.bytes())};
  b.kernel("add_positions", {x.read(), table.value.read(), y.write()}, {}, {}, work);
  b.tape.on_backward([=, &b] {
    const Matrix dy = b.tape.gradient(y);
    if (!dy) return;
    if (table.gradient)
      b.for_small_weights([&] { b.kernel("positions_gradient", {dy.read(), table.gradient.update()}, {}, {}, work); });
    b.contribute(x, dy);
  });
  return y;
}

Matrix rotary_table(LayerBuilder& b) {
  const std::int64_t seq = b.setting.job.batch.seq;
  const Matrix table =
      b.tape.variable("table", seq / b.setting.job.parallel.cp, rotary_width(b.setting.sizes()), DType::kFloat32);
  b.kernel(kernels::kRotaryTable, {table.write()}, {table.rows, table.width},
           rotary_constants(b.setting.network(), seq).value_or(std::vector<double>{}));
  return table;
}

Matrix block(LayerBuilder& b, const Matrix& x, const Matrix& table) {
  const Framework& framework = b.setting.framework();
  const double rate = b.setting.sizes().residual_dropout;
  overhead(b, framework.layer_overhead_s, 0, framework.extra_activation_bytes * static_cast<double>(x.elements()));
  const Matrix attended = self_attention(b, norm(b, x, Role::kAttentionNorm, b.uncut_store()), table);
  const Matrix middle = add(b, x, dropout(b, attended, rate));
  const Matrix normed = norm(b, middle, Role::kMlpNorm, b.uncut_store());
  return add(b, middle, dropout(b, b.layer.routed ? routed_mlp(b, normed) : dense_mlp(b, normed), rate));
}

/// The loss is the mean over the global batch. Every tensor-parallel rank computes it, and all ranks' terms are summed.
void head(LayerBuilder& b, const Matrix& x) {
  const Batch& batch = b.setting.job.batch;
  const Team& team = b.setting.teams.tensor;
  const Parameter* weight =
      b.setting.sizes().tied ? b.setting.network().layers.front().find(Role::kEmbedding) : b.layer.find(Role::kHead);
  const Matrix logits = linear(b, x, std::vector{weight}, Cut::kOutputs), ids = b.token_ids();
  const auto count = static_cast<double>(logits.elements()), bytes = static_cast<double>(logits.bytes());
  overhead(b, 0, b.setting.framework().logit_traffic * count / 2, b.setting.framework().logit_bytes * count);

  const std::vector<Index> part = {{batch.micro}, {batch.seq}, b.first_of_share(b.setting.vocabulary), {logits.width}};
  const Matrix summary = b.tape.variable("summary", b.tokens, 3, DType::kFloat32);
  const Matrix lse = b.tape.variable("lse", b.tokens, 1, DType::kFloat32);
  const double mean = 1 / (static_cast<double>(batch.global) * static_cast<double>(batch.seq));
  b.kernel(kernels::kLogitSummary, {logits.read(), ids.read(), summary.write()}, part, {}, {.bytes = bytes});
  const Matrix summaries = b.collective(CollectiveKind::kAllGather, team, summary);
  b.kernel(kernels::kCrossEntropy,
           {summaries.read(), lse.write(), b.tape.port({Port::Kind::kLoss}, 1, 1, DType::kFloat32).update()},
           {team.size, b.tokens}, {mean / team.size});
  b.tape.on_backward([=, &b] {
    const Matrix dlogits = b.tape.like(logits, "d_logits"),
                 scale = b.tape.port({Port::Kind::kLossScale}, 1, 1, DType::kFloat32);
    b.kernel(kernels::kCrossEntropyBackward, {logits.read(), ids.read(), lse.read(), scale.read(), dlogits.write()},
             part, {mean}, {.bytes = 2 * bytes});
    b.contribute(logits, dlogits);
  });
}

/// Takes the times that the job gives. It keeps its inputs for the backward pass, and `activations` beside them.
Matrix opaque(LayerBuilder& b, const std::vector<Matrix>& inputs) {
  const Layer& layer = b.layer;
  const Weight weight =
      layer.parameters.empty() ? Weight{} : b.hold({b.whole(layer.parameters.front(), Store::kSplit)}, 1);
  const Variant::Input output = output_of(b.setting, layer);
  const Matrix y = b.tape.variable("output", 1, output.bytes / size_of(output.dtype), output.dtype);
  const Matrix kept = b.tape.variable("activations", 1, layer.activation_bytes.value_or(0), DType::kUInt8);
  const auto run = [=, &b](std::string_view name, std::vector<Operand> operands, double seconds) {
    for (const Matrix& input : inputs) operands.push_back(input.read());
    std::erase_if(operands, [](const Operand& operand) { return operand.bytes == 0; });
    b.kernel(name, std::move(operands), {}, {}, {.seconds = seconds}, /*pinned=*/true);
  };
  run("forward", {y.write(), kept.write(), weight.value.read()}, layer.forward_s);
  b.tape.on_backward([=, &b, &layer] {
    const Matrix dy = b.tape.gradient(y);
    std::vector<Operand> operands = {dy.read(), kept.read(), weight.value.read()};
    bool needed = bool(weight.gradient);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!b.variant.inputs[i].gradient) continue;
      b.contribute(inputs[i], b.tape.like(inputs[i], "d_input"));
      operands.push_back(b.tape.gradient(inputs[i]).write());
      needed = true;
    }
    if (needed) run("backward_input", std::move(operands), layer.backward_input_s);
    if (weight.gradient || (needed && layer.backward_weight_s > 0))
      b.tape.for_weights([&] {
        run("backward_weight", {dy.read(), weight.gradient.update()}, layer.backward_weight_s);
      });
  });
  return y;
}

std::vector<Matrix> input_ports(LayerBuilder& b) {
  std::vector<Matrix> inputs;
  for (const Variant::Input& input : b.variant.inputs) {
    const std::int64_t rows = inputs.empty() && b.layer.kind != Kind::kOpaque ? b.rows : 1;
    inputs.push_back(b.tape.port({Port::Kind::kInput, static_cast<std::int32_t>(inputs.size())}, rows,
                                 input.bytes / size_of(input.dtype) / rows, input.dtype));
  }
  return inputs;
}

Matrix forward(LayerBuilder& b, const std::vector<Matrix>& inputs) {
  switch (b.layer.kind) {
    case Kind::kEmbedding:
      return embedding(b);
    case Kind::kPositions:
      return positions(b, inputs[0]);
    case Kind::kRotary:
      return rotary_table(b);
    case Kind::kBlock:
      return block(b, inputs[0], inputs.size() > 1 ? inputs[1] : Matrix{});
    case Kind::kNorm:
      return norm(b, inputs[0], Role::kFinalNorm, b.uncut_store());
    case Kind::kHead:
      head(b, inputs[0]);
      return {};
    case Kind::kOpaque:
      return opaque(b, inputs);
  }
  return {};
}

void expose_gradient(LayerBuilder& b, const Matrix& input, std::int32_t index) {
  const Port port{Port::Kind::kInputGradient, index};
  const Matrix gradient = b.tape.gradient(input);
  if (!b.tape.is_exposed(gradient)) return b.tape.expose(gradient, port);
  b.copy_columns(gradient, 0, b.tape.port(port, input.rows, input.width, input.dtype), 0, input.width);
}

void add_sharding_traffic(LayerBuilder& b) {
  if (b.setting.job.parallel.zero < 2 || !b.setting.teams.dense.shards || b.layer.kind == Kind::kOpaque) return;
  const auto& stores = b.tape.code().store_elements;
  const auto weight_bytes = static_cast<double>(std::reduce(stores.begin(), stores.end()) * size_of(b.dtype));
  const Work work{.bytes = weight_bytes * b.setting.framework().sharding_traffic};
  if (work.bytes > 0)
    b.tape.on_backward([work, &b] { b.kernel(kernels::kOverhead, {}, {}, {}, work, /*pinned=*/true); });
}

LayerCode build(const Setting& setting, const Layer& layer, const Variant& variant) {
  LayerBuilder b(setting, layer, variant, std::string(kKindNames[static_cast<int>(layer.kind)]));
  const std::vector<Matrix> inputs = input_ports(b);
  const Matrix y = forward(b, inputs);
  add_sharding_traffic(b);
  if (variant.output_gradient)
    b.tape.set_gradient(y, b.tape.port({Port::Kind::kOutputGradient}, y.rows, y.width, y.dtype));
  if (variant.output_gradient || layer.kind == Kind::kHead || layer.kind == Kind::kOpaque) {
    b.tape.run_backward(variant.recompute == Recompute::Kind::kFull, setting.framework().recompute_whole);
    for (std::int32_t i = 0; i < std::ssize(inputs); ++i) {
      if (variant.inputs[i].gradient) expose_gradient(b, inputs[i], i);
    }
  }
  if (y) b.tape.expose(y, {Port::Kind::kOutput});
  return b.tape.finish();
}

/// Layers that agree in these have the same code.
std::vector<double> traits_of(const Setting& setting, const Layer& layer) {
  std::vector<double> traits = {static_cast<double>(layer.kind), static_cast<double>(layer.routed),
                                static_cast<double>(layer.window)};
  if (layer.kind == Kind::kOpaque) {
    const Variant::Input output = output_of(setting, layer);
    traits.insert(traits.end(), {layer.forward_s, layer.backward_input_s, layer.backward_weight_s,
                                 static_cast<double>(layer.activation_bytes.value_or(0)),
                                 static_cast<double>(layer.parameter_count()), static_cast<double>(output.bytes),
                                 static_cast<double>(output.dtype)});
  }
  if (setting.job.lora) {
    for (const Parameter& parameter : layer.parameters) traits.push_back(setting.job.lora->adapts(layer, parameter));
  }
  return traits;
}

}  // namespace

const LayerCode& LayerLibrary::code(const Layer& layer, const Variant& variant) {
  const auto [entry, fresh] = built_.try_emplace({traits_of(*setting_, layer), variant});
  if (fresh) entry->second = build(*setting_, layer, variant);
  return entry->second;
}

Variant::Input output_of(const Setting& setting, const Layer& layer) {
  const TrainJob& job = setting.job;
  const std::int64_t seq = job.batch.seq / job.parallel.cp;
  const DType dtype = layer.dtype.value_or(job.dtype());
  if (layer.kind == Kind::kHead) return {};
  if (layer.kind == Kind::kOpaque) return {elements(layer.output_shape(job.batch.micro, seq)) * size_of(dtype), dtype};
  if (layer.kind == Kind::kRotary)
    return {seq * rotary_width(setting.sizes()) * size_of(DType::kFloat32), DType::kFloat32};
  const std::int64_t rows = divide_up(job.batch.micro * seq, setting.sequence_parallel() ? job.parallel.tp : 1);
  return {rows * setting.sizes().hidden * size_of(dtype), dtype};
}

}  // namespace meshwright::training
