#include "exec/kernels/attention.h"

#include <algorithm>

namespace meshwright::kernels {
namespace {

constexpr int kTileQueries = 128;

/// Some key heads of one sequence, which go through each matrix product as a batch.
class HeadBatch {
 public:
  HeadBatch(const Attention& attention, Device& device, std::int64_t sample, int first, int count)
      : all_(attention),
        device_(device),
        sample_(sample),
        first_(first),
        count_(count),
        group_(all_.heads / all_.kv_heads),
        qkv_stride_(std::int64_t{all_.heads + 2 * all_.kv_heads} * all_.width),
        out_stride_(std::int64_t{all_.heads} * all_.width),
        tile_floats_(pieces(std::int64_t{count} * std::min(kTileQueries, all_.seq) * all_.seq, 64) * 64) {}

  void forward() const {
    float* scores = device_.workspace(tile_floats_ * (narrow() ? 2 : 1));
    const Array weights{narrow() ? scores + tile_floats_ : scores, all_.qkv.dtype};
    for_each_tile([&](const Tile& tile) {
      score(tile, queries(all_.qkv, qkv_stride_, tile), keys(tile), scores, all_.scale);
      device_.run(Softmax{tile.shape, scores, weights, lse(tile)}, tasks(tile), tile.shape.keys);
      mix(tile, weights, values(tile), queries(all_.out, out_stride_, tile), 1);
    });
  }

  void backward() const {
    const int sum_width = count_ * all_.width;
    const std::int64_t sum_floats = std::int64_t{all_.seq} * sum_width;
    float* scores = device_.workspace(tile_floats_ * (narrow() ? 3 : 2) + 2 * sum_floats);
    float* dweights = scores + tile_floats_;
    const Array weights{narrow() ? dweights + tile_floats_ : scores, all_.qkv.dtype};
    const Array dscores = weights + tile_floats_;
    // Keys and values gather gradients from many tiles, so those add up in float32.
    const Array dkeys{scores + tile_floats_ * (narrow() ? 3 : 2)};
    const Array dvalues = dkeys + sum_floats;
    device_.run(CopyRows{{}, dkeys, 0, sum_width, sum_width}, std::int64_t{2} * all_.seq, sum_width);

    for_each_tile([&](const Tile& tile) {
      const Matrix query = queries(all_.qkv, qkv_stride_, tile);
      const Matrix dout = queries(all_.dout, out_stride_, tile);
      score(tile, query, keys(tile), scores, all_.scale);
      score(tile, dout, values(tile), dweights, 1);
      device_.run(SoftmaxBackward{tile.shape, scores, dweights, lse(tile), queries(all_.out, out_stride_, tile).at,
                                  dout.at, weights, dscores, dout.batch_stride, out_stride_, all_.width},
                  tasks(tile), tile.shape.keys);
      mix(tile, dscores, keys(tile), queries(all_.dqkv, qkv_stride_, tile), all_.scale);
      add_to_keys(tile, dscores, query, dkeys, all_.scale);
      add_to_keys(tile, weights, dout, dvalues, 1);
    });

    for (const auto& [sums, head] : {std::pair{dkeys, all_.heads}, {dvalues, all_.heads + all_.kv_heads}}) {
      const Array to = place(all_.dqkv, qkv_stride_, 0, head + first_);
      device_.run(CopyRows{sums, to, sum_width, qkv_stride_, sum_width}, all_.seq, sum_width);
    }
  }

 private:
  struct Tile {
    ScoreTile shape;
    int first_query, first_key;
    int first_head;  // of the queries; the batch's others follow a group apart
  };

  bool narrow() const { return all_.qkv.dtype != DType::kFloat32; }
  std::int64_t tasks(const Tile& tile) const { return std::int64_t{count_} * tile.shape.queries; }

  void for_each_tile(const std::function<void(const Tile&)>& work) const {
    for (int query = 0; query < all_.seq; query += kTileQueries) {
      const int end = std::min(query + kTileQueries, all_.seq);
      const int key = std::max(0, query + 1 - all_.window);
      const ScoreTile shape{end - query, end - key, all_.window, std::int64_t{group_} * all_.seq};
      for (int member = 0; member < group_; ++member) work({shape, query, key, first_ * group_ + member});
    }
  }

  Array place(Array array, std::int64_t stride, int position, std::int64_t head) const {
    return array + ((sample_ * all_.seq + position) * stride + head * all_.width);
  }
  Matrix queries(Array array, std::int64_t stride, const Tile& tile) const {
    return {place(array, stride, tile.first_query, tile.first_head), stride, std::int64_t{group_} * all_.width};
  }
  Matrix keys(const Tile& tile, int skipped_heads = 0) const {
    return {place(all_.qkv, qkv_stride_, tile.first_key, all_.heads + skipped_heads + first_), qkv_stride_, all_.width};
  }
  Matrix values(const Tile& tile) const { return keys(tile, all_.kv_heads); }
  float* lse(const Tile& tile) const {
    return all_.lse + (sample_ * all_.heads + tile.first_head) * all_.seq + tile.first_query;
  }
  static Matrix grid(const Tile& tile, Array array) {
    return {array, tile.shape.keys, std::int64_t{tile.shape.queries} * tile.shape.keys};
  }

  void score(const Tile& tile, const Matrix& by_query, const Matrix& by_key, float* scores, float scale) const {
    device_.multiply({by_query, by_key.transpose(), grid(tile, {scores}), tile.shape.queries, tile.shape.keys,
                      all_.width, count_, scale});
  }
  void mix(const Tile& tile, Array weights, const Matrix& by_key, const Matrix& by_query, float scale) const {
    device_.multiply(
        {grid(tile, weights), by_key, by_query, tile.shape.queries, all_.width, tile.shape.keys, count_, scale});
  }
  void add_to_keys(const Tile& tile, Array weights, const Matrix& by_query, Array sums, float scale) const {
    const std::int64_t stride = std::int64_t{count_} * all_.width;
    const Matrix by_key{sums + tile.first_key * stride, stride, all_.width};
    device_.multiply({grid(tile, weights).transpose(), by_query, by_key, tile.shape.keys, all_.width,
                      tile.shape.queries, count_, scale, true});
  }

  const Attention& all_;
  Device& device_;
  std::int64_t sample_;
  int first_, count_, group_;
  std::int64_t qkv_stride_, out_stride_, tile_floats_;
};

void for_each_batch(const Attention& attention, Device& device, void (HeadBatch::*pass)() const) {
  if (attention.heads == 0 || attention.seq == 0) return;
  const std::int64_t kv_heads = attention.kv_heads;
  const std::int64_t scores = attention.heads / kv_heads * attention.seq * attention.seq;
  device.share(attention.batch * kv_heads, scores, [&](Device& part, std::int64_t begin, std::int64_t end) {
    while (begin < end) {
      const auto first = static_cast<int>(begin % kv_heads);
      const auto count = static_cast<int>(std::min(end - begin, kv_heads - first));
      (HeadBatch(attention, part, begin / kv_heads, first, count).*pass)();
      begin += count;
    }
  });
}

}  // namespace

void Attention::forward(Device& device) const { for_each_batch(*this, device, &HeadBatch::forward); }
void Attention::backward(Device& device) const { for_each_batch(*this, device, &HeadBatch::backward); }

}  // namespace meshwright::kernels
