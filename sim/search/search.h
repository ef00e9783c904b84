#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "model/base/record.h"

/// Finds the fastest layouts of a training job that fit. docs/search.md gives the space and the method.
namespace meshwright {

/// A layout that was planned and simulated.
struct FoundLayout {
  /// The whole job, ready for `sim` and `export`.
  Value job;
  /// Flat, for a table's columns: dp, tp, pp, cp, ep, micro, schedule, chunks, split, zero, sequence_parallel,
  /// recompute and offload. Each is a number, a flag or text.
  Value choices;
  /// The same in a line, defaults left out: "dp 16, tp 4, pp 8, interleaved x5, zero 1".
  std::string name;
  double time_s = 0;
  std::vector<double> time_range_s;
  double mfu = 0;
  double tokens_per_s = 0;
  std::int64_t peak_bytes = 0;
  /// What the fullest device has left; negative if it does not fit.
  std::int64_t spare_bytes = 0;
  /// days, gpu_hours and cost, as far as the job has a budget.
  Value budget;
  /// The simulator's error could hide that it beats the winner. Set in SearchResult::best alone.
  bool too_close = false;

  std::int64_t gpus() const {
    return choices["dp"].integer() * choices["tp"].integer() * choices["pp"].integer() * choices["cp"].integer();
  }

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("name", self.name);
    f("layout", self.choices);
    f("gpus", self.gpus());
    f("time_s", self.time_s);
    f("time_range_s", self.time_range_s);
    f("mfu", self.mfu);
    f("tokens_per_s", self.tokens_per_s);
    f("peak_bytes", self.peak_bytes);
    f("spare_bytes", self.spare_bytes);
    f("too_close", self.too_close);
    f("", self.budget);
  }
};

struct SearchProgress {
  /// Valid, distinct layouts: in the space, and of those, settled by a bound or by simulation.
  std::int64_t layouts = 0;
  std::int64_t covered = 0;
  std::int64_t simulated = 0;
  /// Those that fit and were simulated since the last report.
  std::vector<FoundLayout> fresh;
  std::optional<FoundLayout> best;
  /// The ranking is done, and layouts that trade time for memory are being looked for.
  bool on_front = false;
};

struct SearchOptions {
  int top = 10;
  /// Keys that the job gives, to be searched all the same: "parallel.tp", "tp", "pipeline", or "all".
  std::vector<std::string> free;
  /// 0 for all cores.
  int threads = 0;
  /// Off, every layout is simulated.
  bool prune = true;
  /// Off, SearchResult::front is left empty, and the search ends sooner.
  bool front = true;
  /// It is one search of a sweep: no valid layout is an answer, with the cause as a note, and no other number of GPUs
  /// is tried.
  bool sweeping = false;
  /// What a layout must leave free of the device: a share of its peak ("5%") or a size. By default, what nine real
  /// runs in ten need beyond their prediction.
  std::optional<std::string> headroom;
  /// The layouts are for `run`: its default cluster and framework apply.
  bool for_execution = false;
  /// Ends the search with what it has found, and SearchResult::complete off. It does not throw Cancelled.
  CancelToken cancel;
  /// Called from the searching threads, one call at a time, about ten times a second at most.
  std::function<void(const SearchProgress&)> progress;
};

struct SearchResult {
  std::string cluster;
  std::string framework;
  std::int64_t gpus = 0;
  bool complete = true;
  std::int64_t layouts = 0;
  std::int64_t covered = 0;
  std::int64_t simulated = 0;
  /// Those that were given up, as past a limit of the planner or the simulator. A note has the cause.
  std::int64_t dropped = 0;
  double wall_s = 0;

  /// Fastest first; empty if nothing fits.
  std::vector<FoundLayout> best;
  /// Of time against memory, fastest first.
  std::vector<FoundLayout> front;
  /// Why the winner beats the runner-up, as a sentence.
  std::string why;
  /// Layouts whose time is within this share of the winner's are too close to call.
  double margin = 0;
  /// What the winner had to leave free.
  std::int64_t headroom_bytes = 0;
  std::vector<std::string> notes;

  /// These two only if nothing fits: the layout that needs least memory, and the best on the fewest GPUs that do.
  std::optional<FoundLayout> nearest_miss;
  std::optional<FoundLayout> on_fewest_gpus;

  static void fields(auto& self, auto&& f) {
    f("cluster", self.cluster);
    f("framework", self.framework);
    f("gpus", self.gpus);
    f("complete", self.complete);
    f("layouts", self.layouts);
    f("evaluated", self.covered);
    f("simulated", self.simulated);
    f("dropped", self.dropped);
    f("wall_s", self.wall_s);
    f("best", self.best);
    f("front", self.front);
    f("why", self.why);
    f("margin", self.margin);
    f("headroom_bytes", self.headroom_bytes);
    f("nearest_miss", self.nearest_miss, kOrNull);
    f("fewest_gpus", self.on_fewest_gpus, kOrNull);
    f("notes", self.notes);
  }
};

/// The keys that the job leaves out, or gives as a list, are searched. It has one `gpus` and one `cluster`; without
/// `gpus`, the product of its degrees stands. Throws InputError for a bad job, or if it leaves no valid layout.
SearchResult search_layouts(const Value& job, const SearchOptions& options = {});

/// One job for each pair of the job's `cluster` and `gpus`, either of which may be a list.
std::vector<Value> sweep_jobs(const Value& job);

}  // namespace meshwright
