#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/collective/collective_job.h"

namespace meshwright {

/// One run of an nccl-tests program, as its output tells it.
struct LoggedRun {
  /// One of a row's two groups of columns.
  struct Timing {
    double seconds = 0;
    double algbw = 0, busbw = 0;  // as printed
    bool checked = false;         // its #wrong column is a number
    bool wrong = false;           // and counts some
  };
  struct Row {
    std::int64_t bytes = 0;
    std::int64_t count = 0;
    std::string type;
    std::string redop;  // empty for none
    int root = -1;
    Timing out_of_place;
    std::optional<Timing> in_place;
  };
  struct Device {
    std::int64_t rank = 0;
    std::int64_t group = 0;
    std::string host;
    std::string name;
    std::int64_t index = 0;  // on its host
  };

  int line = 0;         // where it starts; 0 in JSON
  std::string program;  // if the output names one
  std::optional<bool> has_redop_column;
  bool failed_validation = false;  // by its last lines
  std::vector<Device> devices;
  std::vector<Row> rows;
};

struct NcclLog {
  std::vector<LoggedRun> runs;  // each with at least one row
  /// What was cut off or could not be read, for the user.
  std::vector<std::string> notes;
};

/// Reads the text or the JSON that nccl-tests write. Throws InputError if no result is in it.
NcclLog parse_nccl_log(std::string_view text, const std::string& file);
NcclLog parse_nccl_json(std::string_view text, const std::string& file);

/// nccl-tests' name of a type, as ours.
std::optional<DType> parse_nccl_type(std::string_view name);

}  // namespace meshwright
