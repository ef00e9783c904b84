#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "model/base/record.h"
#include "model/job/job.h"
#include "sim/engine/simulate.h"
#include "sim/kinds/form.h"

/// The one registry of the kinds of job. Each has a file beside this one.
namespace meshwright {

class Folder;

/// What a real run showed.
struct Observed {
  const Trace& trace;
  double time_s = 0;
  /// The first element of each step output, step by step.
  std::map<std::string, std::vector<double>> outputs;
};

/// A function that gives a record, with the record's type.
template <typename... Arguments>
struct RecordFunction {
  RecordFunction() = default;
  template <Record Struct>
  RecordFunction(Struct (*function)(Arguments...))
      : call([function](Arguments... arguments) { return AnyRecord(function(arguments...)); }),
        type(record::type_of<Struct>) {}

  std::function<AnyRecord(Arguments...)> call = [](Arguments...) { return AnyRecord(); };
  Value (*type)() = [] { return Value(); };
};

struct JobKind {
  /// How `run --check` knows the right result.
  enum class Check : std::uint8_t {
    kBindings,      // the plan's outputs are its inputs, moved
    kMadeUpValues,  // it binds tensors of its own to the plan's collectives
    kOneRank,       // it runs the same job without parallelism
  };
  /// One of several jobs that a suite judges apart.
  struct Part {
    std::string name;
    Value job;
  };

  std::string name;
  /// Keys that make the kind plain where `kind` is left out. The first kind with one wins.
  std::vector<std::string> marks;
  Planner plan = nullptr;
  /// Reads Plan::description back from a saved plan.
  RecordFunction<const Field&> description;
  /// The kind's own keys of `sim`, and of `run`.
  RecordFunction<const Plan&, const Cluster&, const Simulation&> predicted;
  RecordFunction<const Plan&, const Cluster&, const Observed&> measured;

  Check check = Check::kBindings;
  /// For a kind that reads a `checkpoint` whose files may lie on several hosts: plans it on what the ranks found.
  Plan (*plan_from)(Folder& folder, const Field& job, const PlanContext& context) = nullptr;
  /// It has times and no arithmetic, so a run waits them out without being told to.
  bool timed_by_default = false;
  /// In a suite, a job that names no `ranks` takes those that it was launched on.
  bool takes_launched_ranks = false;
  /// A suite gives a verdict on each link, not on the total. Its cluster says how many ranks it has by default.
  bool judged_by_link = false;
  std::vector<Part> (*parts)(const Value& job) = nullptr;
  /// It is a training step: search takes it, and so do a framework's calibration and a profiler trace.
  bool trains = false;

  /// The job may be half typed, so this never throws.
  Form (*form)(const Value& job) = [](const Value&) { return Form{cluster_field(kFormColumns)}; };
  /// What an editor offers to vary first.
  std::vector<std::string> usual_sweep = {"cluster=dgx-a100,dgx-h100,dgx-b200,gb200-nvl72"};
  /// For a gallery of examples: where the kind's come, and a picture in rows of cells, where a digit is a colour.
  int gallery_place = 9;
  std::array<std::string_view, 4> emblem = {"5   ", " 5 3", "  5 ", " 3 5"};
};

const std::vector<JobKind>& job_kinds();
/// The job's `kind`, or the kind that its keys make plain. Throws InputError.
const JobKind& job_kind(const Field& job);
/// For the kind of a plan or a stored run. One that no planner makes has nothing of its own.
const JobKind& kind_named(std::string_view name);

Plan plan_job(const Value& job, const PlanContext& context);
/// As plan_from_json, with the description in its kind's type.
Plan read_saved_plan(std::string_view text, const Source& source);

}  // namespace meshwright
