#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/error.h"
#include "sim/timeline/timeline.h"

/// Reads what torch.profiler's export_chrome_trace writes.
namespace meshwright {

struct ProfilerTraces {
  Timeline timeline;
  /// For each of its ranks, how far ahead of the first one's clock its own was.
  std::vector<Nanoseconds> clock_offsets;
  /// What was left out or assumed.
  std::vector<std::string> notes;
};

/// Whether it is a folder, or a plain file that starts as a trace does or is gzipped. It never reads from a pipe.
bool names_profiler_trace(const std::string& path);
bool holds_profiler_traces(const std::string& folder);
bool starts_as_profiler_trace(std::string_view text);

/// `paths` are files, gzipped or not, and folders of them. Throws InputError if one is cut off or foreign, or if they
/// are not of one job. `progress` hears of each file that has been read, one call at a time.
ProfilerTraces read_profiler_traces(const std::vector<std::string>& paths, CancelToken cancel = {},
                                    const std::function<void(std::string_view)>& progress = {});
ProfilerTraces parse_profiler_trace(std::string_view text, const std::string& name);

}  // namespace meshwright
