#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "model/base/document.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "tests/model/reshard/replay.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

using Indices = std::vector<std::int64_t>;

/// The oracle's own idea of a layout. It deals out lists of indices, and knows nothing of boxes.
struct Side {
  struct Axis {
    int size = 1;
    char kind = 'R';
    int dim = 0, order = 0, factor = 1;
  };

  std::vector<Axis> axes;
  std::vector<Rank> ranks;
  bool balanced = false;
  std::string reduction;

  int coordinate(int position, std::size_t axis) const {
    for (std::size_t later = axis + 1; later < axes.size(); ++later) position /= axes[later].size;
    return position % axes[axis].size;
  }

  /// Numbers the position among those that differ from it only on partial axes, or only on the others.
  int number(int position, bool on_partial_axes) const {
    int result = 0;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if ((axes[axis].kind == 'P') == on_partial_axes) result = result * axes[axis].size + coordinate(position, axis);
    }
    return result;
  }
  int terms() const { return number(static_cast<int>(ranks.size()) - 1, true) + 1; }

  Indices deal(const Indices& indices, const Axis& axis, int coordinate) const {
    const std::int64_t count = std::ssize(indices), pieces = std::int64_t{axis.size} * axis.factor;
    Indices kept;
    for (std::int64_t piece = 0, next = 0; piece < pieces; ++piece) {
      const std::int64_t length = balanced ? (count + pieces - 1 - piece) / pieces : (count + pieces - 1) / pieces;
      for (const std::int64_t end = std::min(count, next + length); next < end; ++next) {
        if (piece % axis.size == coordinate) kept.push_back(indices[next]);
      }
    }
    return kept;
  }

  /// The global row-major index of each local element.
  Indices held(const Shape& shape, int position) const {
    Indices flat = {0};
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
      Indices along(shape[dim]), wider;
      std::iota(along.begin(), along.end(), 0);
      for (int order = 0; order < 2; ++order) {
        for (std::size_t index = 0; index < axes.size(); ++index) {
          const Axis& axis = axes[index];
          if (axis.kind != 'S' || axis.dim != dim || axis.order != order) continue;
          along = deal(along, axis, coordinate(position, index));
        }
      }
      for (const std::int64_t outer : flat) {
        for (const std::int64_t inner : along) wider.push_back(outer * shape[dim] + inner);
      }
      flat = wider;
    }
    return flat;
  }

  double reduce(const std::vector<double>& values) const {
    if (reduction == "max") return *std::max_element(values.begin(), values.end());
    if (reduction == "min") return *std::min_element(values.begin(), values.end());
    if (reduction == "prod") return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies());
    return std::accumulate(values.begin(), values.end(), 0.0) / (reduction == "avg" ? terms() : 1);
  }

  std::string text(std::string_view dtype) const {
    std::vector<int> sizes;
    std::vector<std::string> placements;
    for (const Axis& axis : axes) {
      sizes.push_back(axis.size);
      const auto shard = fmt::format("Shard({}, shard_order={}, split_factor={})", axis.dim, axis.order, axis.factor);
      placements.push_back(axis.kind == 'S' ? shard : axis.kind == 'P' ? "P(" + reduction + ")" : "R");
    }
    return fmt::format("{{mesh: '{}', ranks: [{}], placements: '{}', split: {}, dtype: {}}}", fmt::join(sizes, "x"),
                       fmt::join(ranks, ","), fmt::join(placements, ","), balanced ? "balanced" : "chunk", dtype);
  }
};

Side random_mesh(Random& random) {
  Side side;
  int count = 1;
  for (int axis = random.between(1, 3); axis > 0; --axis) {
    side.axes.push_back({.size = random.between(random.chance(0.1) ? 1 : 2, count > 3 ? 2 : 4)});
    count *= side.axes.back().size;
  }
  side.ranks.resize(count);
  std::iota(side.ranks.begin(), side.ranks.end(), random.chance() ? 0 : random.between(0, 8));
  if (random.chance(0.3)) {
    for (int last = count - 1; last > 0; --last) std::swap(side.ranks[last], side.ranks[random.between(0, last)]);
  }
  return side;
}

Side with_placements(Side side, int dims, bool partial, Random& random) {
  for (Side::Axis& axis : side.axes) {
    axis.kind = partial && random.chance(0.3) ? 'P' : dims > 0 && random.chance(0.7) ? 'S' : 'R';
    axis.dim = random.between(0, std::max(0, dims - 1));
    axis.order = random.chance(0.2) ? 1 : 0;
    axis.factor = random.chance(0.15) ? random.between(2, 3) : 1;
  }
  side.balanced = random.chance(0.2);
  side.reduction = random.chance() ? "sum" : random.pick(std::vector<std::string>{"max", "min", "avg", "prod"});
  return side;
}

struct Moved {
  Shape shape;
  Side src, dst;
  std::string dtype, dst_dtype;
};

struct Case {
  std::vector<Moved> tensors;
  std::string text;  // the job, but for its strategy
  std::optional<std::int64_t> max_scratch;
};

/// `scale` multiplies the last dim.
Case random_case(Random& random, bool partial, int scale = 1) {
  const std::vector<std::string> types = {"float32", "float64", "float16", "int32", "int64"};
  const Side src = random_mesh(random), dst = random.chance() ? src : random_mesh(random);
  Case result;
  result.text = fmt::format("cluster: dgx-h100\nranks_per_node: {}\ntensors:\n", random.pick(std::vector{1, 2, 4, 8}));
  for (int count = random.chance(0.7) ? 1 : 3; count > 0; --count) {
    Moved& moved = result.tensors.emplace_back();
    moved.shape.resize(random.chance(0.05) ? 0 : random.between(1, 3));
    for (std::int64_t& size : moved.shape) size = random.between(random.chance(0.03) ? 0 : 1, 12);
    if (!moved.shape.empty()) moved.shape.back() *= scale;
    moved.src = with_placements(src, static_cast<int>(moved.shape.size()), partial, random);
    moved.dst = with_placements(dst, static_cast<int>(moved.shape.size()), partial && random.chance(), random);
    moved.dtype = random.pick(types);
    moved.dst_dtype = random.chance(0.8) ? moved.dtype : random.pick(types);
    result.text += fmt::format("- {{name: t{}, shape: [{}], src: {}, dst: {}}}\n", count, fmt::join(moved.shape, ","),
                               moved.src.text(moved.dtype), moved.dst.text(moved.dst_dtype));
  }
  if (random.chance(0.3)) {
    result.max_scratch = random.between(64, 600) * scale;
    result.text += fmt::format("max_scratch: {}\n", *result.max_scratch);
  }
  return result;
}

/// Nothing where Paddle has no route.
std::optional<Plan> verified_plan(const Case& job, const std::string& strategy) {
  try {
    Plan plan = plan_on_cluster(parse_document(job.text + "strategy: " + strategy, {})).plan;
    EXPECT_EQ(find_fault(plan), std::nullopt);
    if (strategy != "paddle" && job.max_scratch) {
      EXPECT_LE(plan.description.value()["scratch_bytes"].integer(), *job.max_scratch);
    }
    const std::vector<std::int64_t> received = received_bytes(plan);
    EXPECT_GE(*std::max_element(received.begin(), received.end()) + 8,
              plan.description.value()["lower_bound_bytes"].integer());
    return plan;
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), ::testing::HasSubstr("Paddle has no route"));
    EXPECT_EQ(strategy, "paddle");
    return std::nullopt;
  }
}

const Binding& binding_of(const Plan& plan, Rank rank, TensorId tensor, Binding::Role role) {
  const std::vector<Binding>& all = plan.program_of(rank).bindings;
  return *std::find_if(all.begin(), all.end(), [&](const Binding& b) { return b.tensor == tensor && b.role == role; });
}

/// Whole numbers that differ by element and by term, and whose every partial result float16 holds.
double term_value(const Side& side, std::int64_t element, int term) {
  const auto hash = static_cast<int>((element * 31 + std::int64_t{term} * 17 + element / 7) % 101);
  if (side.terms() == 1) return static_cast<double>(element % 2048);
  if (side.reduction == "prod") return term < 5 ? 1 + hash % 3 : 1 - 2 * (hash % 2);
  return side.reduction == "avg" ? hash % 3 * side.terms() : hash - 50;
}

void expect_oracle_values(const Case& job, const Plan& plan) {
  Replay replay(plan);
  for (TensorId tensor = 0; const Moved& moved : job.tensors) {
    for (int position = 0; const Rank rank : moved.src.ranks) {
      const Binding& input = binding_of(plan, rank, tensor, Binding::Role::kInput);
      for (std::int64_t local = 0; const std::int64_t element : moved.src.held(moved.shape, position)) {
        replay.set(rank, input.at, local++, input.dtype,
                   term_value(moved.src, element, moved.src.number(position, true)));
      }
      ++position;
    }
    ++tensor;
  }
  ASSERT_TRUE(replay.run());
  for (TensorId tensor = 0; const Moved& moved : job.tensors) {
    std::map<std::pair<int, std::int64_t>, std::vector<double>> found;  // by copy and element
    for (int position = 0; const Rank rank : moved.dst.ranks) {
      const Binding& output = binding_of(plan, rank, tensor, Binding::Role::kOutput);
      for (std::int64_t local = 0; const std::int64_t element : moved.dst.held(moved.shape, position)) {
        found[{moved.dst.number(position, false), element}].push_back(
            replay.get(rank, output.at, local++, output.dtype));
      }
      ++position;
    }
    for (const auto& [place, values] : found) {
      std::vector<double> terms(moved.src.terms());
      for (int term = 0; double& value : terms) value = term_value(moved.src, place.second, term++);
      ASSERT_EQ(moved.dst.reduce(values), moved.src.reduce(terms)) << "element " << place.second;
    }
    ++tensor;
  }
}

constexpr std::array kStrategies = {"direct", "collectives", "paddle", "auto"};

TEST(RandomLayouts, VerifyAndGiveTheOraclesValuesUnderEveryStrategy) {
  std::set<std::string_view> kinds;
  for_all(300, [&](Random& random) {
    const Case job = random_case(random, true);
    for (const std::string strategy : kStrategies) {
      SCOPED_TRACE(job.text + "strategy: " + strategy);
      const std::optional<Plan> plan = verified_plan(job, strategy);
      if (!plan || HasFailure()) continue;
      expect_oracle_values(job, *plan);
      for (const Op& op : plan->programs.back().ops()) kinds.insert(kind_of(op));
    }
  });
  EXPECT_THAT(kinds, ::testing::IsSupersetOf({"all_gather", "all_reduce", "reduce_scatter", "all_to_all", "broadcast",
                                              "reduce", "exchange"}));
}

// Slicing over links, and levelling who reduces, start only at sizes too large to replay.
TEST(RandomLayouts, VerifyWhenLarge) {
  for_all(100, [](Random& random) {
    const Case job = random_case(random, true, 3001);
    for (const std::string strategy : {"direct", "collectives"}) {
      SCOPED_TRACE(job.text + "strategy: " + strategy);
      verified_plan(job, strategy);
    }
  });
}

TEST(RandomLayouts, DirectDeliversJustTheMissingElementsToEveryRank) {
  for_all(200, [](Random& random) {
    Case job = random_case(random, false);
    SCOPED_TRACE(job.text);
    const Plan plan = verified_plan(job, "direct").value();
    std::vector<std::int64_t> missing(plan.ranks());
    for (const Moved& moved : job.tensors) {
      const DType from = parse_dtype(moved.dtype).value(), to = parse_dtype(moved.dst_dtype).value();
      const std::int64_t size = std::min(size_of(from), size_of(to));
      for (int position = 0; const Rank rank : moved.dst.ranks) {
        const Indices wanted = moved.dst.held(moved.shape, position++);
        std::set<std::int64_t> lacking(wanted.begin(), wanted.end());
        for (int source = 0; source < std::ssize(moved.src.ranks); ++source) {
          if (moved.src.ranks[source] != rank) continue;
          for (const std::int64_t element : moved.src.held(moved.shape, source)) lacking.erase(element);
        }
        missing[rank] += std::ssize(lacking) * size;
      }
    }
    EXPECT_EQ(received_bytes(plan), missing);
    EXPECT_EQ(plan.description.value()["lower_bound_bytes"].integer(),
              *std::max_element(missing.begin(), missing.end()));
  });
}

}  // namespace
}  // namespace meshwright::testing
