#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/collective/nccl_log.h"

namespace meshwright {
namespace {

// A run that was killed leaves its list of results open. Closing it after the last whole result saves the rest.
Value parse_whole_or_cut(std::string_view text, const std::string& file, NcclLog& log) {
  constexpr int kMostObjectsInResult = 4;
  try {
    return parse_document(text, source_of_file(file));
  } catch (const InputError&) {
    std::size_t end = text.size();
    for (int tries = 0; tries < kMostObjectsInResult && (end = text.rfind('}', end - 1)) != text.npos; ++tries) {
      try {
        Value closed = parse_json(std::string(text.substr(0, end + 1)) + "]}", source_of_file(file));
        log.notes.push_back(fmt::format("{}: the file is cut off; its whole results were read", file));
        return closed;
      } catch (const InputError&) {
        continue;
      }
    }
    throw;
  }
}

// nccl-tests write "nan" as text where a bandwidth is not a number.
LoggedRun::Timing read_timing(const Field& field) {
  const Field time = field["time"] ? field["time"] : field["cpu_time"] ? field["cpu_time"] : field["time"];
  return {time.number(1e-6, 1e12) * 1e-6, field["alg_bw"].value().number(), field["bus_bw"].value().number(),
          field["nwrong"].value().is_number(), field["nwrong"].value().number() > 0};
}

LoggedRun::Row read_row(const Field& result) {
  LoggedRun::Row row{.bytes = result["size"].integer(0, limits::kTensorBytes),
                     .count = result["count"].integer_or(0, 0, limits::kTensorBytes),
                     .type = result["type"].text_or("float"),
                     .redop = lower(trim(result["redop"].text_or(""))),
                     .root = static_cast<int>(result["root"].integer_or(-1, -1, limits::kRanks)),
                     .out_of_place = read_timing(result["out_of_place"])};
  if (row.redop == "none") row.redop.clear();
  if (result["in_place"]) row.in_place = read_timing(result["in_place"]);
  return row;
}

}  // namespace

NcclLog parse_nccl_json(std::string_view text, const std::string& file) {
  NcclLog log;
  const Value document = parse_whole_or_cut(text, file, log);
  const Field root(document);
  LoggedRun& run = log.runs.emplace_back();
  if (const std::vector<Field> arguments = root["args"].items(); !arguments.empty()) {
    const std::string path = arguments.front().text();
    run.program = path.substr(path.rfind('/') + 1);
  }
  for (const Field& device : root["config"]["devices"].items()) {
    run.devices.push_back({device["rank"].integer(), device["group"].integer_or(0), device["hostname"].text_or(""),
                           device["device_info"].text_or("")});
  }
  for (const Field& result : root["results"].items()) run.rows.push_back(read_row(result));
  if (run.rows.empty()) root["results"].fail("the file holds no nccl-tests results");
  return log;
}

}  // namespace meshwright
