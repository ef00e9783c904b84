#pragma once

#include "model/base/record.h"

namespace meshwright {

struct LoadDescription {
  std::string format;
  std::int64_t tensors = 0;
  std::int64_t needed_bytes = 0;
  std::int64_t total_read_bytes = 0;
  std::int64_t read_bytes = 0;  // by the rank that reads most
  std::vector<std::int64_t> read_bytes_by_rank;
  std::int64_t scratch_bytes = 0;
  std::int64_t host_scratch_bytes = 0;
  /// The files that each range of ranks can see.
  Named<std::vector<std::string>> visible;
  std::vector<std::string> missing;

  static void fields(auto& self, auto&& f) {
    f("format", self.format);
    f("tensors", self.tensors);
    f("needed_bytes", self.needed_bytes);
    f("total_read_bytes", self.total_read_bytes);
    f("read_bytes", self.read_bytes);
    f("read_bytes_by_rank", self.read_bytes_by_rank);
    f("scratch_bytes", self.scratch_bytes);
    f("host_scratch_bytes", self.host_scratch_bytes);
    f("visible", self.visible);
    f("missing", self.missing);
  }
};

}  // namespace meshwright
