#include "cli/report/load_report.h"

#include <algorithm>

#include "cli/report/checkpoint.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/mesh/read_layout.h"

namespace meshwright::cli {
namespace {

constexpr std::size_t kMostRows = 16, kMostFilesNamed = 3;

std::vector<std::string> texts_of(const Value& list) {
  std::vector<std::string> texts;
  for (const Value& item : list.items()) texts.push_back(item.text());
  return texts;
}

std::string describe_files(const std::vector<std::string>& files) {
  if (files.size() <= kMostFilesNamed) return join(files, ", ");
  return fmt::format("{}: {} ... {}", format_count(std::ssize(files), "file"), files.front(), files.back());
}

std::string describe_reading(const std::string& ranks, const Value& read) {
  std::int64_t least = INT64_MAX, most = 0;
  for (const Rank rank : parse_ranks(ranks).value_or(std::vector<Rank>{})) {
    const std::int64_t bytes = rank < std::ssize(read.items()) ? read.items()[rank].integer() : 0;
    least = std::min(least, bytes);
    most = std::max(most, bytes);
  }
  return least >= most ? format_bytes(most) : fmt::format("{} to {}", format_bytes(least), format_bytes(most));
}

std::string readers_table(const Value& facts) {
  const Value& visible = facts["visible"];
  std::vector<std::vector<std::string>> rows = {{"ranks", "each reads", "can see"}};
  for (std::size_t i = 0; i < std::min(visible.keys().size(), kMostRows); ++i) {
    rows.push_back({printable(visible.keys()[i]), describe_reading(visible.keys()[i], facts["read_bytes_by_rank"]),
                    printable(describe_files(texts_of(visible.items()[i])))});
  }
  if (visible.size() > kMostRows) rows.push_back({"...", "", "--json lists the rest"});
  return format_table(rows) + (facts["items"].size() + facts["missing"].size() > 0 ? "\n" : "");
}

}  // namespace

std::string load_plan_report(const Planned& planned) {
  const Value& facts = planned.plan.facts;
  const auto bytes = [&](std::string_view key) { return format_bytes(facts[key].integer()); };
  return fmt::format(
      "\nLoads {} of a {} checkpoint, reading {} for the {} needed.\nA rank stages at most {} on its device and {} on "
      "its host.\n\n{}{}{}",
      format_count(facts["tensors"].integer(), "tensor"), printable(facts["format"].text()), bytes("total_read_bytes"),
      bytes("needed_bytes"), bytes("scratch_bytes"), bytes("host_scratch_bytes"), readers_table(facts),
      names_line("Not tensors, so only carried by --save --to dcp", facts["items"].keys()),
      names_line("Not in the checkpoint", texts_of(facts["missing"])));
}

std::string load_sim_report(const Planned& planned, const Prediction& prediction) {
  return fmt::format("\nThe ranks read {} at {} in all.\n",
                     format_bytes(planned.plan.facts["total_read_bytes"].integer()),
                     format_bytes_per_second(prediction.summary["read_bytes_per_s"].number()));
}

}  // namespace meshwright::cli
