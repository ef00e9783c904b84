#include "report/load.h"

#include <algorithm>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/mesh/read_layout.h"
#include "report/checkpoint.h"
#include "sim/kinds/load.h"

namespace meshwright::report {
namespace {

constexpr std::size_t kMostRows = 16, kMostFilesNamed = 3;

std::string describe_files(const std::vector<std::string>& files) {
  if (files.size() <= kMostFilesNamed) return join(files, ", ");
  return fmt::format("{}: {} ... {}", format_count(std::ssize(files), "file"), files.front(), files.back());
}

std::string describe_reading(const std::string& ranks, const std::vector<std::int64_t>& read) {
  std::int64_t least = INT64_MAX, most = 0;
  for (const Rank rank : parse_ranks(ranks).value_or(std::vector<Rank>{})) {
    const std::int64_t bytes = rank < std::ssize(read) ? read[rank] : 0;
    least = std::min(least, bytes);
    most = std::max(most, bytes);
  }
  return least >= most ? format_bytes(most) : fmt::format("{} to {}", format_bytes(least), format_bytes(most));
}

std::string readers_table(const LoadDescription& load) {
  std::vector<std::vector<std::string>> rows = {{"ranks", "each reads", "can see"}};
  for (const auto& [ranks, files] : load.visible) {
    if (rows.size() > kMostRows) break;
    rows.push_back(
        {printable(ranks), describe_reading(ranks, load.read_bytes_by_rank), printable(describe_files(files))});
  }
  if (load.visible.size() > kMostRows) rows.push_back({"...", "", "--json lists the rest"});
  return format_table(rows);
}

}  // namespace

std::string load_plan_report(const Planned& planned) {
  const auto& load = planned.plan.description.get<LoadDescription>();
  std::vector<std::string> items;
  for (const CheckpointExtras::Item& item : planned.plan.extras.items) items.push_back(item.name);
  const std::string left = names_line("Not tensors, so only carried by --save --to dcp", items) +
                           names_line("Not in the checkpoint", load.missing);
  return fmt::format(
      "\nLoads {} of a {} checkpoint, reading {} for the {} needed.\nA rank stages at most {} on its device and {} on "
      "its host.\n\n{}{}",
      format_count(load.tensors, "tensor"), printable(load.format), format_bytes(load.total_read_bytes),
      format_bytes(load.needed_bytes), format_bytes(load.scratch_bytes), format_bytes(load.host_scratch_bytes),
      readers_table(load), left.empty() ? "" : "\n" + left);
}

std::string load_sim_report(const Planned& planned, const Prediction& prediction) {
  return fmt::format("\nThe ranks read {} at {} in all.\n",
                     format_bytes(planned.plan.description.get<LoadDescription>().total_read_bytes),
                     format_bytes_per_second(prediction.figures.get<LoadPrediction>().read_bytes_per_s));
}

}  // namespace meshwright::report
