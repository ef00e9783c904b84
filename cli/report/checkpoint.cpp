#include "cli/report/checkpoint.h"

#include <algorithm>
#include <map>
#include <set>

#include "cli/terminal.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/selection.h"

namespace meshwright::cli {
namespace {

constexpr std::size_t kMostListed = 20;

std::string type_of(const StoredTensor& tensor) {
  return tensor.foreign_type.empty() ? std::string(name_of(tensor.dtype)) : tensor.foreign_type;
}

/// "whole", "dim 0 in 4", or "7 chunks" where they form no grid.
std::string layout_of(const StoredTensor& tensor) {
  std::vector<std::string> cuts;
  std::size_t cells = 1;
  for (const int dim : cut_dims(tensor)) {
    std::set<Interval> pieces;
    for (const Chunk& chunk : tensor.chunks) pieces.insert(chunk.box[dim]);
    cuts.push_back(fmt::format("dim {} in {}", dim, pieces.size()));
    cells *= pieces.size();
  }
  if (cells != tensor.chunks.size()) return format_count(std::ssize(tensor.chunks), "chunk");
  return cuts.empty() ? "whole" : join(cuts, ", ");
}

std::string without_layer_numbers(const std::string& name) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(name, '.')) parts.emplace_back(parse_integer(part) ? "*" : part);
  return join(parts, ".");
}

std::string tensor_table(const Checkpoint& checkpoint, bool every_tensor) {
  std::map<std::vector<std::string>, std::vector<const StoredTensor*>> alike;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    const std::string name = every_tensor ? tensor.name : without_layer_numbers(tensor.name);
    alike[{name, type_of(tensor), format_shape(tensor.shape), layout_of(tensor)}].push_back(&tensor);
  }
  std::vector<std::vector<std::string>> rows = {{"tensor", "dtype", "shape", "layout", "count", "size"}};
  for (const auto& [cells, tensors] : alike) {
    std::vector<std::string>& row = rows.emplace_back(cells);
    row[0] = printable(tensors.size() == 1 ? tensors[0]->name : row[0]);
    row.push_back(format_count(std::ssize(tensors)));
    row.push_back(format_bytes(tensors[0]->bytes() * std::ssize(tensors)));
  }
  return format_table(rows, "llllrr");
}

Value tensor_json(const Checkpoint& checkpoint, const StoredTensor& tensor) {
  Value chunks = Value::list();
  for (const Chunk& chunk : tensor.chunks) {
    chunks.push(Value::map({{"offset", Value::list(stored::starts(chunk.box))},
                            {"shape", Value::list(stored::sizes(chunk.box))},
                            {"file", checkpoint.files[chunk.file].name}}));
  }
  return Value::map({{"name", tensor.name},
                     {"dtype", type_of(tensor)},
                     {"shape", Value::list(tensor.shape)},
                     {"bytes", tensor.bytes()},
                     {"layout", layout_of(tensor)},
                     {"chunks", std::move(chunks)}});
}

std::string fault_lines(const std::vector<std::string>& faults, bool all) {
  if (faults.empty()) return good("No holes, overlaps, or missing or truncated files.") + "\n";
  std::string text = bad(format_count(std::ssize(faults), "fault")) + ":\n";
  const std::size_t shown = all ? faults.size() : std::min(faults.size(), kMostListed);
  for (std::size_t i = 0; i < shown; ++i) text += "  " + printable(faults[i]) + "\n";
  return shown < faults.size() ? text + "  ... (--all lists the rest)\n" : text;
}

}  // namespace

std::string names_line(const std::string& title, const std::vector<std::string>& names) {
  if (names.empty()) return "";
  const auto shown = static_cast<std::ptrdiff_t>(std::min(names.size(), kMostListed));
  const std::string rest =
      shown < std::ssize(names) ? fmt::format(" and {} more (--json lists them)", std::ssize(names) - shown) : "";
  return fmt::format("{}: {}{}\n", title, printable(join({names.begin(), names.begin() + shown}, ", ")), rest);
}

std::string unused_line(const std::vector<std::string>& names) {
  return names_line(fmt::format("Left out {} that the job does not use", format_count(std::ssize(names), "tensor")),
                    names);
}

Outcome inspection_of(const Checkpoint& checkpoint, bool every_tensor) {
  Value tensors = Value::list(), files = Value::list();
  double total = 0;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    tensors.push(tensor_json(checkpoint, tensor));
    total += static_cast<double>(tensor.bytes());
  }
  const auto bytes = static_cast<std::int64_t>(std::min(total, 0x1p62));
  for (const CheckpointFile& file : checkpoint.files) {
    files.push(Value::map({{"name", file.name}, {"present", file.present}, {"bytes", file.bytes}}));
  }
  std::vector<std::string> items;
  for (const StoredItem& item : checkpoint.items) items.push_back(item.name);
  const std::vector<std::string> faults = list_faults(checkpoint);

  Outcome outcome{Value::map({{"format", name_of(checkpoint.format)},
                              {"bytes", bytes},
                              {"items", Value::list(items)},
                              {"faults", Value::list(faults)}})};
  outcome.json.set("files", std::move(files));
  outcome.json.set("tensors", std::move(tensors));
  outcome.text =
      fmt::format("{}: {}, {}, {} in {}\n\n{}\n{}{}", bold(printable(checkpoint.path)), name_of(checkpoint.format),
                  format_count(std::ssize(checkpoint.tensors), "tensor"), format_bytes(bytes),
                  format_count(std::ssize(checkpoint.files), "data file"), tensor_table(checkpoint, every_tensor),
                  names_line("Other items", items), fault_lines(faults, every_tensor));
  outcome.status = faults.empty() ? 0 : 1;
  return outcome;
}

}  // namespace meshwright::cli
