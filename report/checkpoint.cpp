#include "report/checkpoint.h"

#include <algorithm>
#include <map>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"

namespace meshwright::report {
namespace {

constexpr std::size_t kMostListed = 20;

std::string without_layer_numbers(const std::string& name) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(name, '.')) parts.emplace_back(parse_integer(part) ? "*" : part);
  return join(parts, ".");
}

std::string tensor_table(const api::Inspection& checkpoint, bool every_tensor) {
  std::map<std::vector<std::string>, std::vector<const api::InspectedTensor*>> alike;
  for (const api::InspectedTensor& tensor : checkpoint.tensors) {
    const std::string name = every_tensor ? tensor.name : without_layer_numbers(tensor.name);
    alike[{name, tensor.dtype, format_shape(tensor.shape), tensor.layout}].push_back(&tensor);
  }
  std::vector<std::vector<std::string>> rows = {{"tensor", "dtype", "shape", "layout", "count", "size"}};
  for (const auto& [cells, tensors] : alike) {
    std::vector<std::string>& row = rows.emplace_back(cells);
    row[0] = printable(tensors.size() == 1 ? tensors[0]->name : row[0]);
    row.push_back(format_count(std::ssize(tensors)));
    row.push_back(format_bytes(tensors[0]->bytes * std::ssize(tensors)));
  }
  return format_table(rows, "llllrr");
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

std::string overflows_line(const Named<std::int64_t>& overflows) {
  std::vector<std::string> names;
  std::int64_t all = 0;
  for (const auto& [name, count] : overflows) {
    names.push_back(fmt::format("{} ({})", name, format_count(count)));
    all += count;
  }
  return names_line(bad(fmt::format("{} overflowed the new type", format_count(all, "value"))), names);
}

std::string unused_line(const std::vector<std::string>& names) {
  return names_line(fmt::format("Left out {} that the job does not use", format_count(std::ssize(names), "tensor")),
                    names);
}

std::string inspection_report(const api::Inspection& checkpoint, bool every_tensor) {
  return fmt::format("{}: {}, {}, {} in {}\n\n{}\n{}{}", bold(printable(checkpoint.path)), checkpoint.format,
                     format_count(std::ssize(checkpoint.tensors), "tensor"), format_bytes(checkpoint.bytes),
                     format_count(std::ssize(checkpoint.files), "data file"), tensor_table(checkpoint, every_tensor),
                     names_line("Other items", checkpoint.items), fault_lines(checkpoint.faults, every_tensor));
}

std::string conversion_report(const api::ConversionResult& done) {
  std::string text =
      fmt::format("Wrote {} ({} to {}): {}, {} in {}, in {}\n", bold(printable(done.path)), name_of(done.from),
                  name_of(done.to), format_count(done.tensors, "tensor"), format_bytes(done.bytes),
                  format_count(done.files, "data file"), format_seconds(done.wall_s));
  if (done.checksums > 0) text += fmt::format("Checked {}.\n", format_count(done.checksums, "checksum"));
  for (const std::string& note : done.notes) text += printable(note) + "\n";
  text += overflows_line(done.overflows) + names_line("Left behind", done.left_out);
  text += names_line("Not in the source", done.missing) + unused_line(done.unused);
  return text;
}

}  // namespace meshwright::report
