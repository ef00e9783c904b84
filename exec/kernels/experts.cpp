#include "exec/kernels/experts.h"

#include <algorithm>

namespace meshwright::kernels {
namespace {

using std::int64_t;
using Stage = SortRows::Stage;

void run_stages(Device& device, SortRows sort, std::initializer_list<Stage> stages) {
  const int64_t tallies = pieces(sort.rows, SortRows::kBand) * sort.bins;
  sort.tallies = reinterpret_cast<std::int32_t*>(device.workspace(tallies + int64_t{2} * sort.bins));
  sort.starts = sort.tallies + tallies;
  if (sort.counts == nullptr) sort.counts = sort.starts + sort.bins;
  for (const Stage stage : stages) {
    sort.stage = stage;
    device.run(sort, pieces(sort.items(), kLaneItems), int64_t{kLaneItems} * SortRows::kBand * sort.routes.chosen);
  }
}

/// Each group's product is one matmul of the device's.
struct GroupedMatmul {
  enum Form : std::uint8_t { kForward, kInputGradient, kWeightGradient };

  Array x, weights, y;
  const std::int32_t* sizes;  // on the host, or null
  int bound, groups, n, k, form, first, count;
  bool accumulate;

  void operator()(Device& device) const {
    std::vector<int64_t> starts(groups + 1);
    for (int group = 0; group < groups; ++group)
      starts[group + 1] = starts[group] + (sizes != nullptr ? std::max(sizes[group], 0) : bound / groups);
    if (starts.back() > bound) {
      throw std::length_error("a grouped matmul was given " + std::to_string(starts.back()) +
                              " rows and has room for " + std::to_string(bound) +
                              "; for experts, a larger moe.capacity makes more");
    }
    const int64_t mean_work = (starts[first + count] - starts[first]) * n * k / std::max(count, 1);
    device.share(count, mean_work / kProductsPerElement, [&](Device& part, int64_t begin, int64_t end) {
      for (int64_t group = first + begin; group < first + end; ++group)
        multiply(part, group, starts[group], static_cast<int>(starts[group + 1] - starts[group]));
    });
  }

  /// The multiply-adds that take as long as one element of a body.
  static constexpr int64_t kProductsPerElement = 32;

  void multiply(Device& device, int64_t group, int64_t start, int rows) const {
    const Matrix in{x + start * k, k}, weight{weights + group * n * k, k}, out{y + start * n, n};
    if (rows == 0 && form == kWeightGradient && !accumulate) device.run(CopyRows{{}, weight.at, 0, k, k}, n, k);
    if (rows == 0) return;
    if (form == kForward) device.multiply({in, weight.transpose(), out, rows, n, k});
    if (form == kInputGradient) device.multiply({out, weight, in, rows, k, n});
    if (form == kWeightGradient) device.multiply({out.transpose(), in, weight, n, k, rows, 1, 1, accumulate});
  }
};

}  // namespace

Launch route(const Arguments& in) {
  const auto [rows, experts, chosen, sigmoid, normalize, groups, kept_groups, group_top, seed] = in.sizes<9>();
  const RouterScores scores{in.array(0), in.floats(1), experts, sigmoid != 0};
  const ChooseExperts choice{
      in.floats(1), in.array(3), {in.floats(2), chosen},           rows,           experts,   groups,
      kept_groups,  group_top,   static_cast<std::uint32_t>(seed), normalize != 0, in.real(0)};
  return [scores, choice](Device& device) {
    device.run(scores, choice.rows, choice.experts);
    device.run(choice, pieces(choice.rows, kLaneItems), int64_t{kLaneItems} * choice.experts * choice.routes.chosen);
  };
}

Launch route_backward(const Arguments& in) {
  const auto [rows, experts, chosen, sigmoid, normalize] = in.sizes<5>();
  return launch_of(RouteBackward{in.floats(0),
                                 {in.floats(1), chosen},
                                 {in.floats(2), chosen},
                                 in.array(3),
                                 in.floats(4),
                                 in.floats(5),
                                 experts,
                                 sigmoid != 0,
                                 normalize != 0,
                                 in.real(0),
                                 in.real(1)},
                   rows, int64_t{experts} * chosen);
}

Launch count_tokens(const Arguments& in) {
  const auto [rows, experts, chosen] = in.sizes<3>();
  const SortRows sort{
      .routes = {in.floats(0), chosen}, .sorted = {in.floats(1), 1}, .rows = rows, .bins = experts, .span = 1};
  return [sort](Device& device) { run_stages(device, sort, {Stage::kTally, Stage::kScan, Stage::kReport}); };
}

Launch drop_tokens(const Arguments& in) {
  const auto [rows, experts, chosen, capacity] = in.sizes<4>();
  const SortRows sort{.routes = {in.floats(0), chosen},
                      .sorted = {in.floats(1), chosen},
                      .rows = rows,
                      .bins = experts,
                      .span = 1,
                      .room = capacity};
  return [sort](Device& device) { run_stages(device, sort, {Stage::kTally, Stage::kScan, Stage::kDrop}); };
}

Launch sort_tokens(const Arguments& in) {
  const auto [rows, chosen, bound, bins, span, modulus, padded] = in.sizes<7>();
  const int kept = span == 1 ? 1 : chosen;
  const SortRows sort{.routes = {in.floats(0), chosen},
                      .sorted = {in.floats(3), kept},
                      .slots = in.ints(1),
                      .counts = in.ints(2),
                      .rows = rows,
                      .bins = bins,
                      .span = span,
                      .modulus = modulus,
                      .bound = bound,
                      .room = padded != 0 ? bound / bins : 0};
  const FillFloats clear{in.floats(3), int64_t{2} * bound * kept, 2 * kept, kept, -1};
  return [sort, clear](Device& device) {
    device.run(clear, pieces(clear.count, kPiece), kPiece);
    run_stages(device, sort, {Stage::kTally, Stage::kScan, Stage::kStarts, Stage::kPlace});
  };
}

Launch sort_tokens_backward(const Arguments& in) {
  const auto [rows, chosen, bound, bins, span] = in.sizes<5>();
  return launch_of(
      SortRowsBackward{
          {in.ints(0), chosen, bound}, {in.floats(1), span == 1 ? 1 : chosen}, {in.floats(2), chosen}, rows},
      pieces(rows, kLaneItems), int64_t{kLaneItems} * chosen);
}

Launch permute(const Arguments& in) {
  const auto [rows, chosen, bound, width, padded] = in.sizes<5>();
  const Permute body{in.array(0), in.array(2), {in.ints(1), chosen, bound}, width};
  return [body, tasks = rows, clears = padded != 0](Device& device) {
    if (clears) device.run(CopyRows{{}, body.y, 0, body.width, body.width}, body.slots.bound, body.width);
    device.run(body, tasks, int64_t{body.width} * body.slots.chosen);
  };
}

Launch unpermute(const Arguments& in) {
  const auto [rows, chosen, bound, width] = in.sizes<4>();
  return launch_of(Unpermute{in.array(0), in.array(2), {in.ints(1), chosen, bound}, width}, rows,
                   int64_t{width} * chosen);
}

Launch grouped_matmul(const Arguments& in) {
  const auto [bound, groups, n, k, form, first, count] = in.sizes<7>();
  const GroupedMatmul product{in.array(0), in.array(1), in.array(2), in.ints(3), bound, groups,
                              n,           k,           form,        first,      count, in.updates(1)};
  const bool wide_gradient = form == GroupedMatmul::kWeightGradient && product.weights.dtype == DType::kFloat32;
  in.require(product.x.dtype == product.y.dtype && (wide_gradient || product.weights.dtype == product.x.dtype),
             "the operands' types differ");
  in.require(n > 0 && k > 0, "its sizes do not agree");
  return product;
}

Launch expert_swiglu(const Arguments& in) {
  const auto [rows, width, weighted, padded] = in.sizes<4>();
  return launch_of(ExpertSwiglu{in.array(0), {}, in.array(2), {in.floats(1), 1}, {}, width, weighted != 0, padded != 0},
                   rows, width);
}

Launch expert_swiglu_backward(const Arguments& in) {
  const auto [rows, width, weighted, padded] = in.sizes<4>();
  return launch_of(ExpertSwiglu{in.array(0),
                                in.array(2),
                                in.array(3),
                                {in.floats(1), 1},
                                {in.floats(4), 1},
                                width,
                                weighted != 0,
                                padded != 0},
                   rows, width);
}

Launch weigh_rows(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(WeighRows{in.array(0), in.array(2), {}, {in.floats(1), 1}, {}, width}, rows, width);
}

Launch weigh_rows_backward(const Arguments& in) {
  const auto [rows, width] = in.sizes<2>();
  return launch_of(WeighRows{in.array(2), in.array(3), in.array(0), {in.floats(1), 1}, {in.floats(4), 1}, width}, rows,
                   width);
}

}  // namespace meshwright::kernels
