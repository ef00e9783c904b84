#include "tests/fuzz/targets.h"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/cluster/topology.h"
#include "model/collective/measured.h"
#include "model/frameworks/import.h"
#include "model/frameworks/log.h"
#include "model/job/job.h"
#include "model/nn/network.h"
#include "model/pipeline/schedule_csv.h"
#include "model/plan/serialize.h"
#include "model/plan/verify.h"
#include "sim/compare/trace_report.h"
#include "sim/kinds/kinds.h"
#include "sim/store/packed_timeline.h"
#include "tests/support/checkpoints.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

/// What is read must lie in its file.
void check_index(const Checkpoint& checkpoint) {
  for (const StoredTensor& tensor : checkpoint.tensors) {
    for (const Chunk& chunk : tensor.chunks) {
      const CheckpointFile& file = checkpoint.files.at(chunk.file);
      const std::int64_t end =
          chunk.offset + stored::span(stored::sizes(chunk.box), chunk.strides) * size_of(tensor.dtype);
      if (stored::overlap(chunk.box, stored::whole(tensor.shape)) != chunk.box)
        throw std::logic_error("a chunk leaves its tensor");
      if (file.fault.empty() && (chunk.offset < 0 || end > file.bytes))
        throw std::logic_error("a chunk leaves its file");
    }
  }
  const std::vector<std::string> faults = list_faults(checkpoint);
  if (!faults.empty()) throw InputError(faults[0]);
}

/// The input stands for one file of a real checkpoint, and seeds come from each of the fixtures that has such a file.
FuzzTarget checkpoint_file(const std::string& name, const std::vector<std::string>& fixtures, const std::string& file) {
  const auto folder = std::make_shared<MemoryFolder>(checkpoint_fixture(fixtures[0]));
  FuzzTarget target{name, [=](std::string_view input) {
                      folder->files[file] = input;
                      check_index(survey_checkpoint(*folder));
                    }};
  for (const std::string& fixture : fixtures)
    target.seeds.push_back(read_file(checkpoint_fixture(fixture) + "/" + file));
  return target;
}

bool names_another_folder(const Value& value) {
  const std::string& text = value.text();
  return text.starts_with('/') || text.starts_with('~') || text.find("..") != std::string::npos ||
         std::any_of(value.items().begin(), value.items().end(), names_another_folder);
}

/// Documents can name files, and a fuzzer has no business outside the repository.
Value document(std::string_view input) {
  Value value = parse_document(decode_text(std::string(input)), {"input", ""});
  if (names_another_folder(value)) throw InputError("not tried");
  return value;
}

/// Large jobs are sound but slow, so they would pass for hangs.
bool is_large(const Value& value) {
  const bool long_digits = value.is_text() && std::count_if(value.text().begin(), value.text().end(), ::isdigit) > 3;
  return long_digits || (value.is_number() && value.number() > 64 && value.number() < 1e18) ||
         std::any_of(value.items().begin(), value.items().end(), is_large);
}

class FlatCost final : public CostModel {
 public:
  double step_seconds(const Plan& /*plan*/) const override { return 1; }
  double kernel_seconds(const Work& /*work*/, Space /*space*/) const override { return 1e-6; }
};

Plan plan_of(std::string_view input) {
  const Value job = document(input);
  if (is_large(job)) throw InputError("not tried");
  return plan_job(job, {read_job_cluster(Field(job), "dgx-h100"), FlatCost()});
}

void read_job(std::string_view input) {
  if (const auto fault = find_fault(plan_of(input))) throw std::logic_error("the plan does not verify: " + *fault);
}

void read_saved_plan(std::string_view input) {
  if (const auto fault = find_fault(plan_from_json(input, {"input", ""}))) throw InputError(*fault);
}

/// What is read must be explained, and must come back from the store as it went in.
void read_profiler_trace(std::string_view input) {
  const ProfilerTraces traces = parse_profiler_trace(input, "input");
  report_on(traces, nullptr);
  const RankTimeline& rank = traces.timeline.ranks.front();
  try {
    if (store::unpack_rank(store::pack_rank(rank), rank.ranks.front(), traces.timeline.world, "").slices == rank.slices)
      return;
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
  throw std::logic_error("the timeline changed in the store");
}

std::vector<std::string> seeds_of(const std::string& target) {
  LocalFolder folder("tests/fuzz/seeds/" + target);
  std::vector<std::string> seeds;
  for (const std::string& name : folder.names()) seeds.push_back(folder.read_all(name));
  return seeds;
}

std::vector<std::string> bundled_seeds(std::string_view folder) {
  std::vector<std::string> seeds;
  for (const std::string& name : bundled_names(folder)) seeds.emplace_back(*bundled_text(folder, name));
  return seeds;
}

std::vector<std::string> saved_plans() {
  std::vector<std::string> plans;
  for (const std::string& job : seeds_of("job")) {
    if (std::string json = plan_to_json(plan_of(job)); json.size() < 16 << 10) plans.push_back(std::move(json));
  }
  return plans;
}

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  const auto scratch = std::make_shared<TemporaryFolder>();
  return {
      checkpoint_file("safetensors", {"dcp-safetensors"},
                      LocalFolder(checkpoint_fixture("dcp-safetensors")).names().front()),
      checkpoint_file("hf-index", {"hf"}, "model.safetensors.index.json"),
      checkpoint_file("dcp-metadata", {"dcp"}, ".metadata"),
      checkpoint_file("dcp-data", {"dcp"}, "__0_0.distcp"),
      checkpoint_file("paddle-metadata", {"paddle", "paddle-flat", "paddle-3.0"}, "0.metadata"),
      checkpoint_file("paddle-data", {"paddle", "paddle-3.0", "paddle-protocol-5"}, "0_0.distcp"),
      checkpoint_file("torch-save", {"bin-legacy"}, "pytorch_model.bin"),
      checkpoint_file("verl-model", {"verl"}, "model_world_size_3_rank_1.pt"),
      checkpoint_file("verl-optimizer", {"verl"}, "optim_world_size_3_rank_1.pt"),
      checkpoint_file("verl-sharded", {"verl-sharded-tensor"}, "model_world_size_2_rank_0.pt"),
      checkpoint_file("zero2-model", {"zero2/global_step1"}, "mp_rank_00_model_states.pt"),
      checkpoint_file("zero2-optimizer", {"zero2/global_step1"}, "zero_pp_rank_0_mp_rank_00_optim_states.pt"),
      checkpoint_file("zero3-model", {"zero3/global_step1"}, "zero_pp_rank_0_mp_rank_00_model_states.pt"),
      checkpoint_file("zero3-optimizer", {"zero3/global_step1"}, "zero_pp_rank_1_mp_rank_00_optim_states.pt"),
      checkpoint_file("megatron-metadata", {"megatron-dense"}, ".metadata"),
      {"job", read_job, seeds_of("job")},
      {"saved-plan", read_saved_plan, saved_plans()},
      {"cluster", [](std::string_view input) { read_cluster(Field(document(input)), "dgx-h100"); },
       bundled_seeds("clusters")},
      {"model-config", [](std::string_view input) { read_network(Field(document(input))); }, bundled_seeds("models")},
      {"schedule-csv", [](std::string_view input) { parse_schedule_csv(decode_text(std::string(input)), "input"); },
       seeds_of("schedule-csv")},
      {"megatron",
       [](std::string_view input) { import_megatron(decode_text(std::string(input)), {"input"}, std::nullopt); },
       seeds_of("megatron")},
      {"torchtitan",
       [](std::string_view input) { import_torchtitan(decode_text(std::string(input)), {"input"}, std::nullopt); },
       seeds_of("torchtitan")},
      {"deepspeed",
       [](std::string_view input) {
         import_deepspeed(decode_text(std::string(input)), {"input"}, std::nullopt, "gpt2");
       },
       seeds_of("deepspeed")},
      {"nccl-log", [=](std::string_view input) { read_measured(scratch->write("input.log", input)); },
       seeds_of("nccl-log")},
      {"profiler-trace", read_profiler_trace, seeds_of("profiler-trace")},
      {"training-log", [](std::string_view input) { read_training_log(decode_text(std::string(input)), {"input"}); },
       seeds_of("training-log")},
      {"topology", [](std::string_view input) { read_topology(decode_text(std::string(input)), "input", 25e9); },
       seeds_of("topology")},
  };
}

bool accepts(const FuzzTarget& target, std::string_view input) {
  try {
    target.read(input);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace meshwright::testing
