#include "sim/search/mesh_layouts.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/frameworks/export.h"
#include "model/training/job/size_limits.h"

namespace meshwright::search {
namespace {

using namespace training;

template <typename Item>
std::vector<Item> given_or(const std::vector<Item>& given, std::vector<Item> open) {
  return given.empty() ? std::move(open) : given;
}

}  // namespace

std::vector<std::int64_t> divisors(std::int64_t number) {
  std::set<std::int64_t> found;
  for (std::int64_t small = 1; small * small <= number; ++small) {
    if (number % small == 0) found.insert({small, number / small});
  }
  return {found.begin(), found.end()};
}

void Candidate::apply_to(TrainJob& job) const {
  job.parallel = mesh->degrees();
  job.parallel.zero = zero;
  job.parallel.offload = offload;
  job.parallel.sequence_parallel = sequence_parallel;
  job.batch.micro = micro;
  job.recompute = recompute;
  job.pipeline = pipeline->keys;
  if (split != nullptr) job.pipeline.set("split_spec", *split);
}

MeshLayouts::MeshLayouts(const Choices& choices, Parallelism degrees, const Cluster& cluster, const CostModel& cost,
                         Outlines& outlines)
    : choices_(choices), degrees_(std::move(degrees)), cluster_(cluster), cost_(cost), outlines_(outlines) {}

bool MeshLayouts::passes(const std::optional<std::string>& refused_key) {
  if (!refused_key || choices_.is_pinned(*refused_key)) return true;
  obstacle_ = fmt::format("{}: {} runs none of the choices that are left", *refused_key, choices_.base.framework.name);
  return false;
}

bool MeshLayouts::is_sound(const TrainJob& job) {
  const std::optional<std::string> key = faulty_key(job);
  if (!key) return true;
  std::string& obstacle = choices_.is_pinned(*key) && key->starts_with("parallel.") ? fixed_obstacle_ : obstacle_;
  if (!obstacle.starts_with(*key)) obstacle = fmt::format("{}: {}", *key, find_layout_fault(job).value().cause);
  return false;
}

std::vector<Sharding> MeshLayouts::shardings(TrainJob job) {
  const bool experts = job.network->experts() > 0;
  const bool alone = degrees_.dp * degrees_.cp == 1 && (!experts || degrees_.ep * degrees_.expert_tp() == degrees_.tp);
  std::vector<Sharding> found;
  for (const Offload offload :
       given_or(choices_.offload, {Offload::kNone, Offload::kOptimizer, Offload::kParameters})) {
    std::set<std::int64_t> levels;
    for (const std::int64_t zero : given_or<std::int64_t>(choices_.zero, {0, 1, 2, 3})) {
      job.parallel.zero = static_cast<std::int32_t>(zero);
      job.parallel.offload = offload;
      if (!passes(choices_.supports.refused_sharding(job.parallel)) || !is_sound(job)) continue;
      // With no one to share it, a stage matters only for what it lets go to the host.
      const std::int64_t level = !alone ? zero : offload == Offload::kNone || zero < 2 ? 0 : zero;
      if (levels.insert(level).second) found.push_back({static_cast<std::uint8_t>(zero), offload});
    }
  }
  return found;
}

/// Of all counts that give chunks as many layers at most, only the least: more would only leave some of them short.
std::vector<std::int64_t> MeshLayouts::chunk_counts(const Value& schedule) const {
  if (!choices_.chunks.empty()) return choices_.chunks;
  if (read_schedule_file(Field(schedule)) || make_schedule({.name = schedule.text()}).name != "interleaved") return {};
  const std::vector<Layer>& layers = choices_.base.network->layers;
  const std::int64_t blocks = std::ranges::count_if(layers, &Layer::is_block);
  const std::int64_t slots = blocks + (choices_.base.network->is_language_model() ? 2 : 0);
  std::set<std::int64_t> counts = {2};
  for (std::int64_t size = 1; size <= blocks; ++size) {
    for (const std::int64_t units : {blocks, slots}) {
      const std::int64_t count = divide_up(units, size * degrees_.pp);
      if (count > 1 && count * degrees_.pp <= slots) counts.insert(count);
    }
  }
  return {counts.begin(), counts.end()};
}

void MeshLayouts::add_pipeline(const TrainJob& job, const Value& schedule, std::optional<std::int64_t> chunks,
                               std::vector<const PipelineChoice*>& found) {
  PipelineChoice choice{.keys = choices_.base.pipeline};
  if (!schedule.is_null()) choice.keys.set("schedule", schedule);
  if (chunks) choice.keys.set("chunks", *chunks);
  try {
    choice.outline = outlines_.of(choice.keys, degrees_.pp, static_cast<std::int32_t>(job.microbatches()));
  } catch (const InputError& error) {
    obstacle_ = error.what();
    return;
  }
  choice.chunks = static_cast<std::int32_t>(divide_up(std::ssize(choice.outline.rank_of_stage), degrees_.pp));
  if (choice.chunks == 1 && choice.outline.name == "interleaved") choice.outline.name = "1f1b";
  const std::vector<std::string>& known = choices_.supports.schedules;
  choice.supported = schedule.is_null() || std::count(known.begin(), known.end(), choice.outline.name) > 0;
  const auto is_same = [&](const PipelineChoice* other) {
    return other->chunks == choice.chunks && other->outline.name == choice.outline.name;
  };
  if (std::any_of(found.begin(), found.end(), is_same) || (!choice.supported && !passes("pipeline.schedule"))) return;
  if (passes(choices_.supports.refused_stages(job, choice.outline.name, choice.chunks)))
    found.push_back(&pipelines_.emplace_back(std::move(choice)));
}

std::vector<const PipelineChoice*> MeshLayouts::pipelines(const TrainJob& job) {
  std::vector<const PipelineChoice*> found;
  if (degrees_.pp == 1) {
    add_pipeline(job, {}, std::nullopt, found);
    return found;
  }
  std::vector<Value> schedules = choices_.schedules;
  if (schedules.empty()) {
    // GPipe has 1F1B's bubble with more memory, and `auto` is a search of its own.
    for (const std::string& name : choices_.supports.schedules) {
      if ((name != "gpipe" && name != "auto") || choices_.supports.schedules.size() == 1) schedules.emplace_back(name);
    }
  }
  for (const Value& schedule : schedules) {
    const std::vector<std::int64_t> counts = chunk_counts(schedule);
    if (counts.empty()) add_pipeline(job, schedule, std::nullopt, found);
    for (const std::int64_t chunks : counts) add_pipeline(job, schedule, chunks, found);
  }
  return found;
}

void MeshLayouts::prepare(TrainJob job) {
  job.parallel.zero = 1;
  job.parallel.offload = Offload::kNone;
  Plan plan;
  step_context_ = make_step_context(job, cluster_, plan);
  lower_bounds_.emplace(cluster_, *step_context_, plan);
  step_context_->process_groups.pipelines = {};  // the one part that grows with the ranks
}

StepContext MeshLayouts::step_context_for(const TrainJob& job) const {
  return make_step_context(job, cluster_, *step_context_);
}

/// A larger microbatch does a sequence's work no slower, so the largest that is sound speaks for all.
bool MeshLayouts::is_too_slow(TrainJob job, const std::vector<std::int64_t>& micros, LayerLibraries& libraries) {
  for (auto micro = micros.rbegin(); micro != micros.rend(); ++micro) {
    job.batch.micro = *micro;
    const std::vector<Sharding> sharded = shardings(job);
    if (sharded.empty()) continue;
    if (!step_context_) prepare(job);
    std::tie(job.parallel.zero, job.parallel.offload) = std::pair(sharded.front().zero, sharded.front().offload);
    const std::vector<Sharding> one = {sharded.front()};
    for (const bool sequence_parallel : {degrees_.tp > 1, false}) {
      job.parallel.sequence_parallel = sequence_parallel;
      if (!choices_.is_pinned("parallel.sequence_parallel") &&
          choices_.supports.refused_degree(job) == "parallel.sequence_parallel")
        continue;
      if (ShapeLister(lister_mesh(libraries), {}, one, {step_context_for(job)}).mean_rank().time_s <=
          *choices_.cutoff_s)
        return false;
      if (!sequence_parallel) break;
    }
    return true;
  }
  return false;
}

std::vector<Candidate> MeshLayouts::list(LayerLibraries& libraries, double room_bytes, CancelToken cancel) {
  std::vector<Candidate> found;
  TrainJob job = choices_.base;
  job.parallel = degrees_;
  // The layers' code knows one list of modules.
  for (const Recompute& recompute : choices_.recompute) {
    if (!recompute.modules) continue;
    if (job.recompute.modules && job.recompute.modules != recompute.modules)
      throw InputError("recompute: a search takes one list of modules; `meshwright sweep` compares several");
    job.recompute = recompute;
  }
  const std::vector<bool> sequence_choices =
      degrees_.tp == 1 ? std::vector{false} : given_or(choices_.sequence_parallel, {true, false});
  const std::vector<std::int64_t> micros =
      given_or(choices_.micro, divisors(std::max<std::int64_t>(job.batch.global / degrees_.dp, 1)));
  if (choices_.cutoff_s && choices_.micro.empty() && is_too_slow(job, micros, libraries)) return found;
  for (const std::int64_t micro : micros) {
    job.batch.micro = micro;
    const std::vector<Sharding> sharded = shardings(job);
    if (sharded.empty() && job.batch.global % (micro * degrees_.dp) == 0 && size_limit_fault(job)) ++past_limits_;
    if (sharded.empty()) continue;
    std::optional<std::vector<const PipelineChoice*>> schedules;
    const auto before = std::ssize(found);
    bool may_fit = false;
    for (const bool sequence_parallel : sequence_choices) {
      job.parallel.sequence_parallel = sequence_parallel;
      if (!passes(choices_.supports.refused_degree(job))) continue;
      if (!step_context_) prepare(job);
      const Candidate shape{
          .mesh = this, .micro = static_cast<std::int32_t>(micro), .sequence_parallel = sequence_parallel};
      std::vector<StepContext> all;
      for (const Sharding& sharding : sharded) {
        std::tie(job.parallel.zero, job.parallel.offload) = std::pair(sharding.zero, sharding.offload);
        all.push_back(step_context_for(job));
      }
      for (const bool sharded_gradients : {false, true}) {
        std::vector<Sharding> alike;
        std::vector<StepContext> contexts;
        for (std::size_t i = 0; i < sharded.size(); ++i) {
          if ((all[i].job.parallel.zero >= 2) != sharded_gradients) continue;
          alike.push_back(sharded[i]);
          contexts.push_back(std::move(all[i]));
        }
        if (alike.empty()) continue;
        ShapeLister lister(lister_mesh(libraries), shape, alike, contexts);
        if (choices_.cutoff_s) {
          const Bound mean = lister.mean_rank();
          may_fit |= mean.peak_bytes <= room_bytes && mean.time_s > *choices_.cutoff_s;
          if (mean.peak_bytes > room_bytes || mean.time_s > *choices_.cutoff_s) continue;
        }
        if (!schedules) schedules = pipelines(job);
        for (const PipelineChoice* pipeline : *schedules) {
          cancel.check();
          lister.list(*pipeline, found);
        }
      }
    }
    // Where none of these fits, none with a larger microbatch does.
    may_fit |= std::any_of(found.begin() + before, found.end(),
                           [&](const Candidate& candidate) { return candidate.bound.peak_bytes <= room_bytes; });
    const bool was_weighed = !schedules || std::ssize(found) > before;
    if (choices_.cutoff_s && choices_.micro.empty() && was_weighed && !may_fit) break;
  }
  std::erase_if(found, [&](const Candidate& candidate) { return !can_start(candidate, job); });
  return found;
}

/// `job` has the mesh's degrees, and takes the candidate's other keys.
bool MeshLayouts::can_start(const Candidate& candidate, TrainJob& job) {
  job.parallel.zero = candidate.zero;
  job.parallel.offload = candidate.offload;
  job.parallel.sequence_parallel = candidate.sequence_parallel;
  job.batch.micro = candidate.micro;
  job.recompute = candidate.recompute;
  // A fault names each key that could mend it. The order is never open, and `offload=true` leaves its kind to ZeRO's
  // stage.
  const auto is_fixed = [&](std::string_view key) {
    if (key == "parallel.offload" && choices_.offload.size() > 1)
      return choices_.is_pinned(key) && choices_.is_pinned("parallel.zero");
    return choices_.is_pinned(key) || key == "parallel.order";
  };
  for (const LayoutFault& fault : layout_limits(job, candidate.pipeline->outline.name, candidate.pipeline->chunks)) {
    if (std::ranges::all_of(split(fault.key, ','), is_fixed)) continue;
    obstacle_ = fmt::format("{}: {}", fault.key, fault.cause);
    return false;
  }
  return true;
}

}  // namespace meshwright::search
