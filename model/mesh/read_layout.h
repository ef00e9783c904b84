#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/layout.h"

/// Meshes, placements and layouts, in every spelling that docs/reshard.md lists.
namespace meshwright {

/// "3", "16-23" or "0-3,8". Nothing if the text is anything else, or names a rank past the limit.
std::optional<std::vector<Rank>> parse_ranks(std::string_view text);
/// The same, or a list of such. No rank may repeat.
std::vector<Rank> read_ranks(const Field& field);

/// `ranks`, unless absent, moves the mesh onto those ranks; alone it makes a mesh of one axis.
Mesh read_mesh(const Field& mesh, const Field& ranks);

/// A tensor's shape, within the limits on dims and on bytes for any dtype.
Shape read_shape(const Field& field);

/// Stands for a tensor's number of dims where a pattern matched a scalar: it stays whole where others are cut.
inline constexpr int kScalarStaysWhole = -1;

/// False for anything but a map, such as a side given as bare placements.
inline bool has_key(const Field& map, std::string_view key) { return map.value().is_map() && map[key]; }

/// `side` is bare placements, or a map of mesh, ranks, placements (or dims_mapping and partial), split and dtype,
/// the last of which is left to the caller. What it leaves out comes from the first of the `outer` maps that has it.
Layout read_layout(const Field& side, int dims, const std::vector<Field>& outer = {});

}  // namespace meshwright
