#include "exec/kernels/context.h"

#include <algorithm>

#include "exec/kernels/attention.h"
#include "model/plan/kernels.h"

namespace meshwright::kernels {
namespace {

using std::int64_t;

Launch turn_latents(const Arguments& in, bool backward) {
  const auto [rows, seq, heads, plain, turned, value_width, interleaved] = in.sizes<7>();
  const LatentRotary body{in.array(0), in.array(1), in.array(2), in.array(4), in.floats(3),     seq,
                          heads,       plain,       turned,      value_width, interleaved != 0, backward};
  return launch_of(body, rows, body.row_width());
}

/// One rank's queries and some ranks' keys, as the blocks that the mask leaves. Each lies within one document.
class Blocks {
 public:
  Blocks(const Arguments& in, bool backward)
      : qkv_(in.array(0)), out_(in.array(1)), lse_(in.floats(2)), scratch_(in.floats(3)) {
    const auto [batch, heads, kv_heads, width, value_width, chunk, pieces, ranks, position, window, document,
                first_owner, owners, first_piece, key_pieces, skip] = in.sizes<16>();
    shape_ = {.batch = 1,
              .heads = heads,
              .kv_heads = kv_heads,
              .width = width,
              .value_width = value_width,
              .window = window,
              .scale = in.real(0),
              .accumulate = backward};
    kv_ = in.array(backward ? 6 : 4);
    rows_ = int64_t{batch} * pieces * chunk;
    key_rows_ = int64_t{owners} * batch * key_pieces * (chunk - skip);
    chunk_ = chunk;
    if (backward) {
      dout_ = in.array(4);
      dqkv_ = in.array(5);
      dkv_ = in.array(7);
    }
    clears_ = !in.updates(backward ? 5 : 1);
    clears_keys_ = dkv_.data != nullptr && !in.updates(7);
    for (const Array& other : {out_, kv_, dout_})
      in.require(other.data == nullptr || other.dtype == qkv_.dtype, "the operands' types differ");
    in.require(kv_.data != nullptr || key_rows_ == rows_, "its sizes do not agree");

    for (int64_t sample = 0; sample < batch; ++sample) {
      for (int piece = 0; piece < pieces; ++piece) {
        const Span queries{(sample * pieces + piece) * chunk, chunk_of(position, piece, ranks) * chunk, chunk};
        for (int64_t held = 0; held < int64_t{owners} * key_pieces; ++held) {
          const int64_t owner = held / key_pieces, part = held % key_pieces;
          add(queries,
              {((owner * batch + sample) * key_pieces + part) * (chunk - skip),
               chunk_of((first_owner + owner) % ranks, first_piece + part, ranks) * chunk + skip, chunk - skip},
              document);
        }
      }
    }
  }

  void forward(Device& device) const {
    const int64_t all_heads = rows_ * shape_.heads;
    if (clears_) {
      clear(device, out_, rows_, out_width());
      device.run(FillFloats{lse_, all_heads, 1, 1, -INFINITY}, pieces(all_heads, kPiece), kPiece);
    }
    for (const Block& block : blocks_) {
      Attention pass = attention_of(block);
      pass.out.at = {scratch_ + int64_t{chunk_} * shape_.heads, out_.dtype};
      pass.forward(device);
      merge(device, block, pass.out.at);
    }
  }

  void backward(Device& device) const {
    if (clears_) clear(device, dqkv_, rows_, qkv_width());
    if (clears_keys_) clear(device, dkv_, key_rows_, kv_width());
    for (const Block& block : blocks_) {
      merge(device, block, {});
      Attention pass = attention_of(block);
      pass.dout = {dout_ + block.queries.row * out_width(), out_width(), shape_.value_width};
      place(block, dqkv_, dkv_, pass.dq, pass.dk, pass.dv);
      pass.backward(device);
    }
  }

 private:
  struct Span {
    int64_t row, position, count;

    Span within(int64_t first, int64_t end) const {
      first = std::max(first, position);
      return {row + first - position, first, std::min(end, position + count) - first};
    }
  };
  struct Block {
    Span queries, keys;
  };

  int64_t out_width() const { return int64_t{shape_.heads} * shape_.value_width; }
  int64_t kv_width() const { return int64_t{shape_.kv_heads} * (shape_.width + shape_.value_width); }
  int64_t qkv_width() const { return int64_t{shape_.heads} * shape_.width + kv_width(); }

  static void clear(Device& device, Array array, int64_t rows, int64_t width) {
    device.run(CopyRows{{}, array, 0, width, static_cast<int>(width)}, rows, width);
  }

  void add(const Span& queries, const Span& keys, int64_t document) {
    for (int64_t start = queries.position / document * document; start < queries.position + queries.count;
         start += document) {
      Span seen = keys.within(start, start + document), seeing = queries.within(start, start + document);
      seen = seen.within(seeing.position + 1 - shape_.window, seeing.position + seeing.count);
      seeing = seeing.within(seen.position, seen.position + seen.count - 1 + shape_.window);
      if (seen.count > 0 && seeing.count > 0) blocks_.push_back({seeing, seen});
    }
  }

  void place(const Block& block, Array qkv, Array kv, Heads& q, Heads& k, Heads& v) const {
    const int64_t stride = kv.data != nullptr ? kv_width() : qkv_width();
    const Array keys = (kv.data != nullptr ? kv : qkv + (qkv_width() - kv_width())) + block.keys.row * stride;
    q = {qkv + block.queries.row * qkv_width(), qkv_width(), shape_.width};
    k = {keys, stride, shape_.width};
    v = {keys + int64_t{shape_.kv_heads} * shape_.width, stride, shape_.value_width};
  }

  Attention attention_of(const Block& block) const {
    Attention pass = shape_;
    pass.queries = static_cast<int>(block.queries.count);
    pass.keys = static_cast<int>(block.keys.count);
    pass.offset = block.queries.position - block.keys.position;
    pass.out = {out_ + block.queries.row * out_width(), out_width(), shape_.value_width};
    pass.lse = scratch_;
    place(block, qkv_, kv_, pass.q, pass.k, pass.v);
    return pass;
  }

  void merge(Device& device, const Block& block, Array result) const {
    device.run(MergeAttention{result, out_ + block.queries.row * out_width(), scratch_,
                              lse_ + block.queries.row * shape_.heads, static_cast<int>(block.queries.count),
                              shape_.heads, shape_.value_width},
               block.queries.count * shape_.heads, shape_.value_width);
  }

  Attention shape_;
  Array qkv_, out_, kv_, dout_, dqkv_, dkv_;
  float *lse_, *scratch_;
  int64_t rows_ = 0, key_rows_ = 0;
  int chunk_ = 0;
  bool clears_ = false, clears_keys_ = false;
  std::vector<Block> blocks_;
};

}  // namespace

Launch latent_rotary(const Arguments& in) { return turn_latents(in, false); }
Launch latent_rotary_backward(const Arguments& in) { return turn_latents(in, true); }

Launch block_attention(const Arguments& in) {
  return [blocks = Blocks(in, false)](Device& device) { blocks.forward(device); };
}

Launch block_attention_backward(const Arguments& in) {
  return [blocks = Blocks(in, true)](Device& device) { blocks.backward(device); };
}

}  // namespace meshwright::kernels
