#include <algorithm>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/mesh/read_layout.h"

namespace meshwright {
namespace {

void check_distinct(const Field& field, std::vector<Rank> ranks) {
  if (ranks.empty()) field.fail("no ranks are given");
  std::sort(ranks.begin(), ranks.end());
  const auto twice = std::adjacent_find(ranks.begin(), ranks.end());
  if (twice != ranks.end()) field.fail("rank {} appears twice", *twice);
}

[[noreturn]] void too_many_ranks(const Field& field) {
  field.fail("too many ranks; the limit is {}", format_count(limits::kRanks));
}

void collect_ranks(const Field& field, std::size_t depth, Mesh& mesh) {
  const bool innermost = depth == mesh.shape.size();
  if (innermost == field.value().is_list() || (!innermost && std::ssize(field.value()) != mesh.shape[depth])) {
    field.fail("the mesh is ragged: every row must have the same number of ranks");
  }
  if (innermost) {
    mesh.ranks.push_back(static_cast<Rank>(field.integer(0, limits::kRanks - 1)));
    return;
  }
  for (const Field& item : field.items()) collect_ranks(item, depth + 1, mesh);
}

Mesh mesh_of_ranks(std::vector<Rank> ranks) { return {{std::ssize(ranks)}, std::move(ranks), {}}; }

Mesh mesh_from_list(const Field& field) {
  const auto& items = field.value().items();
  if (std::none_of(items.begin(), items.end(), [](const Value& item) { return item.is_list(); })) {
    return mesh_of_ranks(read_ranks(field));
  }
  Mesh mesh;
  for (const Value* row = &field.value(); row->is_list(); row = &row->items().front()) {
    if (row->size() == 0) field.fail("no ranks are given");
    mesh.shape.push_back(std::ssize(*row));
  }
  collect_ranks(field, 0, mesh);
  check_distinct(field, mesh.ranks);
  return mesh;
}

Mesh mesh_from_sizes(const Field& field, Shape shape, std::vector<std::string> names) {
  if (shape.empty()) field.fail("the mesh has no axes");
  std::int64_t ranks = 1;
  for (const std::int64_t size : shape) {
    if (size < 1) field.fail("every axis of a mesh needs at least 1 rank, found {}", size);
    if (size > limits::kRanks / ranks) too_many_ranks(field);
    ranks *= size;
  }
  if (!names.empty() && names.size() != shape.size()) field.fail("name every axis of the mesh, or none");
  for (const std::string& name : names) {
    if (std::count(names.begin(), names.end(), name) > 1) field.fail("axis '{}' appears twice", name);
  }
  return make_mesh(std::move(shape), 0, std::move(names));
}

/// The parts of "2x4", "2 × 4", "2*4" or "(2, 4)".
std::vector<std::string> factors(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '(' || letter == ')' || letter == '[' || letter == ']'; });
  constexpr std::string_view kTimes = "×";
  for (auto at = text.find(kTimes); at != std::string::npos; at = text.find(kTimes)) {
    text.erase(at + 1, kTimes.size() - 1);
    text[at] = ',';
  }
  if (text.find('=') == std::string::npos) {
    std::replace_if(
        text.begin(), text.end(), [](char letter) { return letter == 'x' || letter == 'X' || letter == '*'; }, ',');
  }
  std::vector<std::string> parts;
  for (const std::string_view part : split(text, ',')) parts.emplace_back(part);
  if (parts.back().empty()) parts.pop_back();
  return parts;
}

Mesh mesh_from_text(const Field& field) {
  const std::string text = field.text();
  if (text.find('=') == std::string::npos && text.find('-', 1) != std::string::npos)
    return mesh_of_ranks(read_ranks(field));
  Shape shape;
  std::vector<std::string> names;
  for (const std::string& factor : factors(text)) {
    const auto sides = split(factor, '=');
    const auto size = parse_integer(sides.back());
    if (!size || sides.size() > 2) {
      field.fail("expected a mesh such as 4, 2x4, \"dp=2,tp=4\", 16-23 or a list of ranks, found '{}'", text);
    }
    shape.push_back(*size);
    if (sides.size() == 2) names.emplace_back(sides.front());
  }
  return mesh_from_sizes(field, std::move(shape), std::move(names));
}

Mesh mesh_from_map(const Field& field) {
  Shape shape;
  if (!field["shape"] && !field["ranks"]) {
    for (const Field& size : field.entries()) shape.push_back(size.integer(1));
    return mesh_from_sizes(field, std::move(shape), field.value().keys());
  }
  field.allow_only({"shape", "ranks", "names"});
  Mesh mesh;
  if (field["shape"].value().is_list()) {
    for (const Field& size : field["shape"].items()) shape.push_back(size.integer(1));
    const Value text(name_of(mesh_from_sizes(field["shape"], std::move(shape), {})));
    mesh = read_mesh(Field(text), field["ranks"]);
  } else {
    mesh = read_mesh(field["shape"], field["ranks"]);
  }
  if (field["names"]) mesh.names.clear();
  for (const Field& name : field["names"].items()) mesh.names.push_back(name.text());
  if (field["names"] && mesh.names.size() != mesh.shape.size()) field["names"].fail("give one name a mesh axis");
  return mesh;
}

}  // namespace

std::optional<std::vector<Rank>> parse_ranks(std::string_view text) {
  std::vector<Rank> ranks;
  for (const std::string_view part : split(text, ',')) {
    const auto ends = split(part, '-');
    const auto first = parse_integer(ends.front()), last = parse_integer(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= limits::kRanks) return std::nullopt;
    if (std::ssize(ranks) + *last - *first >= limits::kRanks) return std::nullopt;
    for (std::int64_t rank = *first; rank <= *last; ++rank) ranks.push_back(static_cast<Rank>(rank));
  }
  return ranks;
}

std::vector<Rank> read_ranks(const Field& field) {
  std::vector<Rank> ranks;
  for (const Field& item : field.items()) {
    const auto some = parse_ranks(item.text());
    if (!some) {
      item.fail("expected ranks from 0 to {}, such as 3, 16-23 or [0, 2, 4], found '{}'", limits::kRanks - 1,
                item.text());
    }
    ranks.insert(ranks.end(), some->begin(), some->end());
    if (std::ssize(ranks) > limits::kRanks) too_many_ranks(field);
  }
  check_distinct(field, ranks);
  return ranks;
}

Mesh read_mesh(const Field& mesh, const Field& ranks) {
  if (!mesh && ranks) return mesh_of_ranks(read_ranks(ranks));
  if (!mesh) mesh.fail("missing; give a mesh such as 4, 2x4, \"dp=2,tp=4\", 16-23 or a list of ranks");
  const Value& value = mesh.value();
  // YAML reads 0x4 as a number, and 4.0 is a count too.
  Mesh result = value.is_list()                                        ? mesh_from_list(mesh)
                : value.is_map()                                       ? mesh_from_map(mesh)
                : value.is_number() && !value.text().starts_with("0x") ? mesh_from_sizes(mesh, {mesh.integer(1)}, {})
                                                                       : mesh_from_text(mesh);
  if (std::ssize(result.shape) > limits::kMeshAxes) mesh.fail("too many mesh axes; the limit is {}", limits::kMeshAxes);
  if (!ranks) return result;
  std::vector<Rank> moved = read_ranks(ranks);
  if (moved.size() != result.ranks.size()) {
    ranks.fail("names {}, but the mesh has {}", format_count(std::ssize(moved), "rank"), result.ranks.size());
  }
  result.ranks = std::move(moved);
  return result;
}

Shape read_shape(const Field& field) {
  if (!field) field.fail("missing; give a shape such as [4, 8]");
  Shape shape;
  if (field.value().is_text()) {
    std::string text = field.text();
    if (text.starts_with("torch.Size")) text.erase(0, text.find('('));
    for (const std::string& factor : factors(text)) {
      const auto size = parse_integer(factor);
      if (!size || *size < 0) field.fail("expected a shape such as [4, 8], found '{}'", field.text());
      shape.push_back(*size);
    }
  } else {
    for (const Field& size : field.items()) shape.push_back(size.integer());
  }
  if (std::ssize(shape) > limits::kTensorDims) field.fail("too many dims; the limit is {}", limits::kTensorDims);
  constexpr std::int64_t kMostElements = limits::kTensorBytes / size_of(DType::kFloat64);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size > kMostElements / count)
      field.fail("the shape is too large; the limit is {} elements", format_count(kMostElements));
    count *= std::max<std::int64_t>(size, 1);
  }
  return shape;
}

}  // namespace meshwright
