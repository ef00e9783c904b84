#include "model/mesh/read_layout.h"

#include <algorithm>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

constexpr int kMostSplitFactor = 4096;
constexpr std::string_view kSpellings = "R, S0, P, P(max) or Shard(0, split_factor=2)";

/// One text a placement. YAML cuts `[Shard(0, shard_order=1)]` at its comma, so the items are joined and cut again.
std::vector<std::string> placement_texts(const Field& field) {
  std::vector<std::string> items;
  for (const Field& item : field.items()) items.push_back(item.text());
  std::string all = join(items, ",");
  std::erase_if(all, [](char letter) { return letter == '\'' || letter == '"' || letter == '[' || letter == ']'; });
  std::string_view text = trim(all);
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  std::vector<std::string> texts(1);
  int depth = 0;
  for (const char letter : text) {
    depth += (letter == '(' ? 1 : 0) - (letter == ')' ? 1 : 0);
    if (letter == ',' && depth == 0) {
      texts.emplace_back();
    } else if (letter != ' ' && letter != '\t') {
      texts.back() += letter;
    }
  }
  if (texts.back().empty()) texts.pop_back();
  return texts;
}

std::string_view after_last(std::string_view text, std::string_view marks) {
  return text.substr(text.find_last_of(marks) + 1);
}

/// Takes "max", "reduce_op=max", "ReduceOp.MAX" and "ReduceType.kRedMax".
Reduction parse_reduction(const Field& field, std::string_view text) {
  const std::string lowered = lower(after_last(text, "=."));
  const std::string word = lowered.starts_with("kred") ? lowered.substr(4) : lowered;
  if (word.empty() || word == "sum") return Reduction::kSum;
  if (word == "max" || word == "any") return Reduction::kMax;
  if (word == "min" || word == "all") return Reduction::kMin;
  if (word == "avg" || word == "mean") return Reduction::kAvg;
  if (word == "prod" || word == "product") return Reduction::kProd;
  field.fail("unknown reduction '{}'; {}", word, suggest(word, {"sum", "max", "min", "avg", "prod"}));
}

Placement shard_within(const Field& field, std::string_view typed, std::int64_t dim, int dims) {
  if (dims == kScalarStaysWhole) return Placement::replicate();
  if (dim < -dims || dim >= dims)
    field.fail("{} cuts dim {}, but the tensor has {}", typed, dim, format_count(dims, "dim"));
  return Placement::shard(static_cast<int>(dim < 0 ? dim + dims : dim));
}

Placement parse_shard(const Field& field, const std::string& typed, std::string_view arguments, int dims) {
  std::optional<std::int64_t> dim;
  std::int64_t shard_order = 0, split_factor = 1;
  for (const std::string_view argument : split(arguments, ',')) {
    const auto sides = split(argument, '=');
    const auto number = parse_integer(sides.back());
    const std::string_view key = sides.size() == 2 ? sides.front() : "dim";
    if (number && key == "dim" && !dim) {
      dim = number;
    } else if (number && key == "shard_order" && *number >= 0 && *number <= limits::kMeshAxes) {
      shard_order = *number;
    } else if (number && (key == "split_factor" || key == "sf") && *number >= 1 && *number <= kMostSplitFactor) {
      split_factor = *number;
    } else {
      field.fail("cannot read the placement '{}'; a shard takes a dim, shard_order=0 to {} and split_factor=1 to {}",
                 typed, limits::kMeshAxes, kMostSplitFactor);
    }
  }
  if (!dim) field.fail("the placement '{}' names no dim", typed);
  Placement placement = shard_within(field, typed, *dim, dims);
  if (placement.is_shard()) {
    placement.shard_order = static_cast<int>(shard_order);
    placement.split_factor = static_cast<int>(split_factor);
  }
  return placement;
}

Placement parse_placement(const Field& field, const std::string& typed, int dims) {
  const std::string text = lower(typed);
  const std::size_t name_end = std::min(text.find_first_of("(-0123456789"), text.size());
  const std::string_view name = after_last(std::string_view(text).substr(0, name_end), "._");
  std::string_view arguments = std::string_view(text).substr(name_end);
  if (arguments.starts_with('(') && arguments.ends_with(')')) arguments = arguments.substr(1, arguments.size() - 2);
  if ((name == "r" || name == "replicate" || name == "replicated") && arguments.empty()) return Placement::replicate();
  if (name == "p" || name == "partial") return Placement::partial(parse_reduction(field, arguments));
  if (name == "s" || name == "shard" || name == "stridedshard") return parse_shard(field, typed, arguments, dims);
  field.fail("unknown placement '{}'; give {}", typed, kSpellings);
}

void check_one_reduction(const Field& field, const Layout& layout) {
  for (const Placement& placement : layout.placements) {
    if (placement.is_partial() && placement.reduction != reduction_of(layout)) {
      field.fail("the partial placements mix {} and {}, so the value would depend on their order; give one reduction",
                 name_of(reduction_of(layout)), name_of(placement.reduction));
    }
  }
}

/// Paddle's form: for each tensor dim, the mesh axes that cut it, or -1; and apart from that, the partial axes.
std::vector<Placement> read_dims_mapping(const Field& mapping, const Field& partial, const Mesh& mesh, int dims) {
  const std::vector<Field> entries = mapping.items();
  if (dims != kScalarStaysWhole && std::ssize(entries) != dims) {
    mapping.fail("give one entry a tensor dim: found {} for {}", entries.size(), format_count(dims, "dim"));
  }
  std::vector<Placement> placements(mesh.shape.size());
  const auto place = [&](const Field& field, std::int64_t axis, const Placement& placement) {
    if (axis < 0 || axis >= std::ssize(placements)) field.fail("the mesh has no axis {}", axis);
    if (!placements[axis].is_replicate()) field.fail("mesh axis {} is used twice", axis);
    placements[axis] = placement;
  };
  for (int dim = 0; dim < std::ssize(entries); ++dim) {
    int order = 0;
    for (const Field& axis : entries[dim].items()) {
      if (axis.integer(-1) < 0 || dims == kScalarStaysWhole) continue;
      place(axis, axis.integer(), {.kind = Placement::Kind::kShard, .dim = dim, .shard_order = order++});
    }
  }
  if (partial.value().is_map()) {
    std::size_t index = 0;
    for (const Field& kind : partial.entries()) {
      place(kind, parse_integer(partial.value().keys()[index++]).value_or(-1),
            Placement::partial(parse_reduction(kind, kind.text())));
    }
  } else {
    for (const Field& axis : partial.items()) place(axis, axis.integer(), Placement::partial());
  }
  return placements;
}

/// One placement an axis of `mesh`, for a tensor of `dims` dims.
std::vector<Placement> read_placements(const Field& field, const Mesh& mesh, int dims) {
  if (!field) field.fail("missing; give one placement a mesh axis: {}", kSpellings);
  std::vector<Placement> placements;
  for (const std::string& text : placement_texts(field)) placements.push_back(parse_placement(field, text, dims));
  if (placements.size() != mesh.shape.size()) {
    field.fail("give one placement a mesh axis: found {} for the {} of mesh {}", placements.size(), mesh.shape.size(),
               name_of(mesh));
  }
  return placements;
}

}  // namespace

Layout read_layout(const Field& side, int dims, const std::vector<Field>& outer) {
  if (side.value().is_map()) {
    side.allow_only({"mesh", "ranks", "placements", "dims_mapping", "multi_dims_mapping", "partial", "split", "dtype"});
  }
  std::vector<Field> chain = {side};
  chain.insert(chain.end(), outer.begin(), outer.end());
  const auto first_with = [&](std::string_view key) {
    return std::find_if(chain.begin(), chain.end(), [&](const Field& map) { return has_key(map, key); });
  };

  Layout layout;
  const auto meshed = first_with("mesh"), moved = first_with("ranks");
  if (meshed == chain.end() && moved == chain.end()) {
    side.fail("{}; give a mesh such as 4, 2x4 or a list of ranks", side ? "it has no mesh" : "missing");
  }
  const Field& owner = meshed != chain.end() ? *meshed : *moved;
  layout.mesh = read_mesh(owner["mesh"], (moved < meshed ? *moved : owner)["ranks"]);
  if (const auto ruled = first_with("split"); ruled != chain.end()) {
    layout.split = static_cast<SplitRule>((*ruled)["split"].choice({"chunk", "balanced"}));
  }

  const auto placed = std::find_if(chain.begin(), chain.end(), [](const Field& field) {
    return (field && !field.value().is_map()) || has_key(field, "placements") || has_key(field, "dims_mapping") ||
           has_key(field, "multi_dims_mapping");
  });
  const Field& given = placed != chain.end() ? *placed : side;
  if (!given.value().is_map()) {
    layout.placements = read_placements(given, layout.mesh, dims);
  } else if (given["dims_mapping"] || given["multi_dims_mapping"]) {
    if (given["placements"]) given["placements"].fail("give placements or dims_mapping, not both");
    layout.placements = read_dims_mapping(given[given["dims_mapping"] ? "dims_mapping" : "multi_dims_mapping"],
                                          given["partial"], layout.mesh, dims);
  } else {
    if (given["partial"]) given["partial"].fail("goes with dims_mapping; among placements, write P");
    layout.placements = read_placements(given["placements"], layout.mesh, dims);
  }
  check_one_reduction(given, layout);
  return layout;
}

}  // namespace meshwright
