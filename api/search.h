#pragma once

#include "api/run/measure.h"
#include "sim/search/search.h"

namespace meshwright::api {

inline constexpr double kMostListed = 10'000;

struct SearchRequest {
  JobSource job;
  int top = 10;
  /// Keys to search although the job gives them: tp, pipeline, all, ...
  std::vector<std::string> free;
  std::optional<std::string> output;  // to write the winner to, as a job
  std::optional<int> threads;
  bool no_prune = false;
  /// What a layout must leave free: 5% of its peak, or 2GiB. By default, what the memory error calls for.
  std::optional<std::string> headroom;
  /// Run so many of the best on the machines at hand, and rank them by measurement.
  std::optional<int> measure;
  std::optional<std::string> compute;
  Execution execution;
  Storage storage;
  /// For a front that draws layouts as they are found. It is called as Context::progress is.
  std::function<void(const SearchProgress&)> watch;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("top", self.top, Within{1, kMostListed});
    f("free", self.free);
    f("output", self.output);
    f("threads", self.threads, Within{1, 1024});
    f("no_prune", self.no_prune);
    f("headroom", self.headroom);
    f("measure", self.measure, Within{1, kMostListed});
    f("compute", self.compute);
    f("", self.execution);
    f("", self.storage);
  }
};

struct MeasuredLayout {
  FoundLayout layout;
  double measured_time_s = 0;
  int predicted_place = 0;  // from 1
  std::string compute;      // real or timed
  std::optional<RunId> run_id;

  static void fields(auto& self, auto&& f) {
    f("", self.layout);
    f("measured_time_s", self.measured_time_s);
    f("predicted_place", self.predicted_place);
    f("compute", self.compute);
    f("run_id", self.run_id, kOrNull);
  }
};

struct SearchAnswer {
  /// Of a sweep over clusters or numbers of GPUs: the totals, and the best of each search.
  SearchResult found;
  std::vector<SearchResult> sweep;
  /// Fastest first.
  std::optional<std::vector<MeasuredLayout>> measured;
  /// Why the measuring ended early. What came before is kept.
  std::string error;

  /// Null if nothing fits.
  const FoundLayout* winner() const;

  static void fields(auto& self, auto&& f) {
    if (self.sweep.empty()) {
      f("", self.found);
    } else {
      f("", self.totals());
    }
    f("sweep", self.sweep, kIfAny);
    f("measured", self.measured);
    f("error", self.error, kIfAny);
  }

 private:
  Value totals() const;
};

/// Finds the fastest layouts of a training job that fit. Cancelling ends it with what it has found.
SearchAnswer search(const SearchRequest& request, const Context& context = {});

}  // namespace meshwright::api
