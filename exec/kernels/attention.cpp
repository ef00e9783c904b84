#include "exec/kernels/attention.h"

#include <algorithm>
#include <vector>

namespace meshwright::kernels {
namespace {

using std::int64_t;

/// The fewest rows of a product that keep a processor's arithmetic busy.
constexpr int kLeastRows = 128;
/// A causal tile is computed whole though half of its diagonal block is masked, so n tiles waste 1 / n.
constexpr int kFewestTiles = 4;
constexpr int64_t kLongestWindow = int64_t{1} << 48;

int aligned(int count) { return static_cast<int>(pieces(count, kAlignment)) * kAlignment; }

/// Lays arrays out in a workspace, one after another.
class Layout {
 public:
  struct Place {
    int64_t offset;
    DType dtype;

    Array in(float* workspace) const { return {workspace + offset, dtype}; }
  };

  Place add(int64_t elements, DType dtype = DType::kFloat32) {
    const Place place{floats_, dtype};
    floats_ += pieces(elements * size_of(dtype), 256) * 64;
    return place;
  }
  int64_t floats() const { return floats_; }

 private:
  int64_t floats_ = 0;
};

float* floats_of(Array array) { return static_cast<float*>(array.data); }

/// Some items, which go through each matrix product as a batch.
class ItemBatch {
 public:
  ItemBatch(const Attention& attention, Device& device, int64_t first, int count)
      : all_(attention),
        device_(device),
        items_{first, all_.kv_heads},
        mask_{all_.keys, all_.causal, all_.offset, std::min(all_.window, kLongestWindow)},
        dtype_(all_.q.at.dtype),
        count_(count),
        members_(all_.heads / all_.kv_heads),
        padded_keys_(aligned(std::max(all_.keys, 1))),
        positions_(std::max(all_.queries, padded_keys_)),
        pitch_(aligned(std::max(all_.width, all_.value_width))),
        query_elements_(int64_t{count} * all_.queries * members_ * pitch_),
        key_elements_(int64_t{count} * padded_keys_ * pitch_) {}

  void forward() const {
    Layout layout;
    const auto q_at = layout.add(query_elements_, dtype_), kv_at = layout.add(2 * key_elements_, dtype_);
    const auto out_at = layout.add(query_elements_), shares_at = layout.add(query_elements_ / pitch_);
    const Tiling tiling = tile(layout, 1);
    float* const room = device_.workspace(layout.floats());
    const Array q = q_at.in(room), k = kv_at.in(room), v = k + key_elements_, out = out_at.in(room);
    const Array scores = tiling.scores.in(room), probabilities = tiling.factors.in(room);
    float* const shares = floats_of(shares_at.in(room));

    pack({of_queries(all_.q, q, all_.width), of_keys(all_.k, k, all_.width), of_keys(all_.v, v, all_.value_width)});
    for (const ScoreTile& tile : tiling.tiles) {
      const int rows = tile.queries * members_;
      device_.multiply(
          {by_query(tile, q), by_key(tile, k).transpose(), grid(tile, scores), rows, tile.keys, all_.width, count_});
      device_.run(Softmax{tile, floats_of(scores), probabilities, shares, all_.lse}, int64_t{count_} * rows, tile.keys);
      device_.multiply(
          {grid(tile, probabilities), by_key(tile, v), by_query(tile, out), rows, all_.value_width, tile.keys, count_});
    }
    run_on_positions(
        UnpackHeads{items_, positions_, pitch_, 1, false, shares, {1}, {of_queries(all_.out, out, all_.value_width)}});
  }

  // Each array is followed by its partner (q by dout, k by v, and so on), so that one batch makes both products.
  void backward() const {
    Layout layout;
    const auto q_at = layout.add(2 * query_elements_, dtype_), k_at = layout.add(2 * key_elements_, dtype_);
    const auto dq_at = layout.add(query_elements_), dk_at = layout.add(2 * key_elements_);
    const Tiling tiling = tile(layout, 2);
    float* const room = device_.workspace(layout.floats());
    const Array q = q_at.in(room), k = k_at.in(room), dq = dq_at.in(room), dk = dk_at.in(room), dv = dk + key_elements_;
    const Array scores = tiling.scores.in(room), dscores = tiling.factors.in(room);

    pack({of_queries(all_.q, q, all_.width), of_queries(all_.dout, q + query_elements_, all_.value_width),
          of_keys(all_.k, k, all_.width), of_keys(all_.v, k + key_elements_, all_.value_width), of_keys({}, dk, 0),
          of_keys({}, dv, 0)});
    for (const ScoreTile& tile : tiling.tiles) {
      const int rows = tile.queries * members_;
      const int64_t partner = scores_of(tile);
      device_.multiply(
          {by_query(tile, q), by_key(tile, k).transpose(), grid(tile, scores), rows, tile.keys, pitch_, 2 * count_});
      device_.run(SoftmaxBackward{tile, floats_of(scores), floats_of(scores + partner), all_.lse, all_.out, all_.dout,
                                  all_.value_width, dscores, dscores + partner},
                  int64_t{count_} * rows, tile.keys);
      device_.multiply({grid(tile, dscores), by_key(tile, k), by_query(tile, dq), rows, all_.width, tile.keys, count_});
      device_.multiply({grid(tile, dscores).transpose(), by_query(tile, q), by_key(tile, dk), tile.keys, pitch_, rows,
                        2 * count_, 1, true});
    }
    UnpackHeads unpack{items_, positions_, pitch_, 3, all_.accumulate, nullptr, {all_.scale, all_.scale, 1}, {}};
    unpack.parts[0] = of_queries(all_.dq, dq, all_.width);
    unpack.parts[1] = of_keys(all_.dk, dk, all_.width);
    unpack.parts[2] = of_keys(all_.dv, dv, all_.value_width);
    run_on_positions(unpack);
  }

 private:
  struct Tiling {
    std::vector<ScoreTile> tiles;
    Layout::Place scores, factors;  // what the first product gives, and what the next ones take
  };

  /// It has some keys even if its queries see none.
  ScoreTile tile_of(int first, int queries) const {
    const KeyRange seen{mask_.seen_by(first).begin, mask_.seen_by(first + queries - 1).end};
    const int low = std::min(seen.low(), padded_keys_ - kAlignment), keys = std::max(seen.high() - low, kAlignment);
    return {items_, mask_, all_.queries, members_, first, queries, low, keys, all_.scale};
  }

  int64_t scores_of(const ScoreTile& tile) const { return int64_t{count_} * tile.queries * members_ * tile.keys; }

  /// Cuts the queries into tiles that fit what the layout leaves of the workspace, and adds their arrays to it.
  Tiling tile(Layout& layout, int64_t copies) const {
    const bool narrow = dtype_ != DType::kFloat32;
    const int64_t most = (device_.workspace_bytes() - 4 * layout.floats() - 512) / (copies * (narrow ? 6 : 4));
    const int step = aligned(static_cast<int>(pieces(kLeastRows, members_)));
    const int64_t tallest = pieces(all_.queries, kFewestTiles);
    std::vector<ScoreTile> tiles;
    int64_t largest = 0;
    for (int first = 0; first < all_.queries; first += tiles.back().queries) {
      const auto of_height = [&](int height) { return tile_of(first, std::min(height, all_.queries - first)); };
      int height = step;
      while (height < tallest && scores_of(of_height(height + step)) <= most) height += step;
      largest = std::max(largest, scores_of(tiles.emplace_back(of_height(height))));
    }
    const Layout::Place scores = layout.add(copies * largest);
    return {std::move(tiles), scores, narrow ? layout.add(copies * largest, dtype_) : scores};
  }

  Packing of_queries(const Heads& heads, Array packed, int width) const {
    return {heads, packed, all_.queries, all_.queries, members_, width};
  }
  Packing of_keys(const Heads& heads, Array packed, int width) const {
    return {heads, packed, all_.keys, padded_keys_, 1, width};
  }

  void run_on_positions(const Body& body) const {
    device_.run(body, int64_t{count_} * positions_, int64_t{members_ + 2} * pitch_);
  }
  void pack(std::initializer_list<Packing> parts) const {
    PackHeads body{items_, positions_, pitch_, static_cast<int>(parts.size()), {}};
    std::copy(parts.begin(), parts.end(), body.parts);
    run_on_positions(body);
  }

  Matrix by_query(const ScoreTile& tile, Array packed) const {
    return {packed + int64_t{tile.first_query} * members_ * pitch_, pitch_, query_elements_ / count_};
  }
  Matrix by_key(const ScoreTile& tile, Array packed) const {
    return {packed + int64_t{tile.first_key} * pitch_, pitch_, key_elements_ / count_};
  }
  Matrix grid(const ScoreTile& tile, Array array) const { return {array, tile.keys, scores_of(tile) / count_}; }

  const Attention& all_;
  Device& device_;
  Items items_;
  Mask mask_;
  DType dtype_;
  int count_, members_, padded_keys_, positions_, pitch_;
  int64_t query_elements_, key_elements_;  // of one packed array
};

void for_each_batch(const Attention& attention, Device& device, void (ItemBatch::*pass)() const) {
  if (attention.heads == 0 || attention.batch == 0) return;
  const int64_t scores = int64_t{attention.heads / attention.kv_heads} * attention.queries * attention.keys;
  device.share(int64_t{attention.batch} * attention.kv_heads, scores, [&](Device& part, int64_t begin, int64_t end) {
    (ItemBatch(attention, part, begin, static_cast<int>(end - begin)).*pass)();
  });
}

}  // namespace

void Attention::forward(Device& device) const { for_each_batch(*this, device, &ItemBatch::forward); }
void Attention::backward(Device& device) const { for_each_batch(*this, device, &ItemBatch::backward); }

}  // namespace meshwright::kernels
