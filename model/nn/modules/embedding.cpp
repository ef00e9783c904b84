#include "model/nn/modules/embedding.h"

#include "model/nn/builder.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {

Embedding::Embedding(std::string name, std::int64_t vocabulary, std::int64_t width)
    : table{.name = std::move(name),
            .use = Parameter::Use::kLookup,
            .shape = {vocabulary, width},
            .sharding = {0, {{.size = vocabulary, .what = "vocabulary", .vocabulary = true}}}} {}

Matrix Embedding::forward(Builder& b, const Matrix& /*x*/) const {
  const HeldTensor part = b.part_of(table);
  const std::int64_t vocabulary = part.whole[0], width = part.whole[1];
  const Weight held = b.hold({part}, width);
  if (head_bias) b.hold({b.part_of(*head_bias)}, 1);
  const Matrix ids = b.token_ids(), term = b.tape.variable("embedded", b.tokens, width, b.dtype);
  std::vector<Index> integers = {{ids.rows}, {ids.width - 1}, {width}, b.first_of_share(vocabulary), {held.value.rows}};
  const auto bytes = static_cast<double>(term.bytes());
  b.kernel(kernels::kEmbedding, {ids.read(), held.value.read(), term.write()}, integers, {}, {.bytes = 2 * bytes});
  const Matrix y = b.sum_terms(term);
  if (padding) integers.push_back({*padding < 0 ? std::max<std::int64_t>(0, vocabulary + *padding) : *padding});
  b.tape.on_backward([=, &b] {
    if (!held.gradient) return;
    const Matrix dy = b.gather_tokens(b.tape.gradient(y));
    b.tape.for_weights([&] {
      b.kernel(kernels::kEmbeddingGradient, {ids.read(), dy.read(), held.gradient.update()}, integers, {},
               {.bytes = 5 * bytes});
    });
  });
  return y;
}

Matrix Positions::forward(Builder& b, const Matrix& x) const {
  const Weight held = b.hold({b.part_of(table)}, x.width);
  const Matrix y = b.tape.like(x, "placed");
  const Work work{.bytes = 3 * static_cast<double>(x.bytes())};
  b.kernel("add_positions", {x.read(), held.value.read(), y.write()}, {}, {}, work);
  b.tape.on_backward([=, &b] {
    const Matrix dy = b.tape.gradient(y);
    if (!dy) return;
    if (held.gradient)
      b.for_small_weights([&] { b.kernel("positions_gradient", {dy.read(), held.gradient.update()}, {}, {}, work); });
    b.contribute(x, dy);
  });
  return y;
}

}  // namespace meshwright::nn
