#include <gmock/gmock.h>

#include "exec/runtime/interpreter/arena.h"
#include "exec/runtime/session.h"
#include "exec/runtime/values/collective_bindings.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/job/job.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "sim/store/store.h"
#include "tests/exec/runtime/background.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const RunOptions kOnceAndCheck{.steps = 1, .warm_ups = 0, .check = true};
const SessionOptions kOnCpu{.backend = "cpu", .use_launcher = false};
const Words kGather = {"run", "shape=[4,8]", "mesh=2", "src=S0", "dst=R", "--json"};

Plan plan_of(const std::string& job) { return plan_on_cluster(parse_document(job, {.name = "job"}), true).plan; }

std::int64_t wrong_elements(Session& session, const Plan& plan) {
  const Measurement result = session.run(plan, kOnceAndCheck);
  EXPECT_EQ(result.received_bytes, received_bytes(plan));
  return result.check.value_or(CheckResult{.wrong = -1}).wrong;
}

std::string random_side(Random& random, int dims, const std::string& partial) {
  const std::string mesh = random.pick(Words{"[0,1,2,3]", "[[0,1],[2,3]]", "[[3,1],[0,2]]", "[3,0,1]", "[2,3]"});
  std::string placements;
  for (int axis = mesh[1] == '[' ? 2 : 1; axis > 0; --axis) {
    const bool cuts = dims > 0 && random.chance(0.6);
    placements += (cuts              ? fmt::format("S{}", random.between(0, dims - 1))
                   : random.chance() ? "R"
                                     : partial) +
                  (axis > 1 ? "," : "");
  }
  return fmt::format("{{mesh: {}, placements: [{}]}}", mesh, placements);
}

TEST(Session, RandomReshardsGiveTheOraclesValuesAndThePromisedBytes) {
  Session session(kOnCpu);
  for_all(120, [&](Random& random) {
    const int dims = random.between(0, 3);
    std::string shape;
    for (int dim = 0; dim < dims; ++dim) shape += fmt::format("{},", random.between(1, 9));
    const std::string dtype = random.pick(Words{"float32", "float64", "float16", "bfloat16", "float8_e4m3",
                                                "float8_e5m2", "int64", "int32", "int8", "uint8", "bool"});
    const bool averages = dtype.find("float") != std::string::npos && random.chance(0.2);
    const std::string partial = averages ? "P(avg)" : random.pick(Words{"P", "P", "P(max)", "P(min)", "P(prod)"});
    const std::string src = random_side(random, dims, partial), dst = random_side(random, dims, partial);
    const std::string job = fmt::format("{{shape: [{}], dtype: {}, src: {}, dst: {}, strategy: {}}}", shape, dtype, src,
                                        dst, random.pick(Words{"auto", "direct", "collectives"}));
    EXPECT_EQ(wrong_elements(session, plan_of(job)), 0) << job;
  });
}

TEST(Session, LargeBoxesWithUnalignedRowsArriveWhole) {
  Session session(kOnCpu);
  EXPECT_EQ(wrong_elements(session,
                           plan_of("{shape: [33000, 531], dtype: uint8, mesh: 2, src: S1, dst: R, max_scratch: 1GiB}")),
            0);
}

TEST(Session, EveryCollectiveIsChecked) {
  Session session(kOnCpu);
  for (const char* op :
       {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce", "send_recv"}) {
    Plan plan = with_checkable_bindings(plan_of(fmt::format("{{op: {}, bytes: [96, 12KiB], ranks: 3, root: 1}}", op)));
    EXPECT_EQ(wrong_elements(session, plan), 0) << op;
    for (Program& program : plan.programs) program.ops().pop_back();
    plan.repeats.clear();
    EXPECT_GT(wrong_elements(session, plan), 900) << op;
  }
}

TEST(Session, TheCheckCatchesAPlanThatComputesSomethingElse) {
  Session session(kOnCpu);
  for (const char* dst : {"R", "S0", "P"}) {
    Plan plan = plan_of(fmt::format("{{shape: [64], mesh: 2, src: P, dst: {}}}", dst));
    Program& program = plan.programs[plan.program_of_rank[1]];
    const Address at = program.bindings.back().at + 4;
    program.ops(Section::kFinish).push_back({Copy{{{at, at, 1}}, DType::kFloat32, DType::kFloat32, {}, -1.0}});
    EXPECT_GT(wrong_elements(session, plan), 0) << dst;
  }
}

TEST(Session, TimedKernelsWaitAndLatePeersAreBlamed) {
  Plan plan = plan_of("{op: all_reduce, bytes: 1KiB, ranks: 2}");
  plan.repeats.clear();
  plan.programs.push_back(plan.programs[0]);
  plan.program_of_rank[1] = 1;
  std::vector<Op>& ops = plan.programs[1].ops();
  ops.insert(ops.begin(), {Kernel{.name = "anything"}});
  Session session(kOnCpu);
  EXPECT_THAT([&] { session.run(plan, kOnceAndCheck); }, ThrowsMessage<InputError>(HasSubstr("--compute timed")));
  const Measurement result =
      session.run(plan, {.steps = 1, .warm_ups = 0, .kernel_seconds = [](const Kernel&, Space) { return 0.3; }});
  EXPECT_GE(result.time_s, 0.299);
  EXPECT_EQ(result.trace.classes[1].cause_op[1], 0);
  EXPECT_EQ(result.trace.classes[0].cause_rank[0], 1);
  EXPECT_EQ(result.trace.classes[0].cause_op[0], 1);
}

TEST(Session, APlanThatDoesNotFitIsRefusedAndTheRanksGoOn) {
  Session session(kOnCpu);
  EXPECT_THAT([&] { session.run(plan_of("{op: all_reduce, bytes: 100TiB, ranks: 2}"), {}); },
              ThrowsMessage<RunError>(HasSubstr("does not fit in memory: ranks 0-1 need 400 TiB")));
  EXPECT_THAT([&] { session.run(plan_of("{op: all_reduce, bytes: 1KiB, ranks: 5000}"), {}); },
              ThrowsMessage<InputError>(HasSubstr("at most 256")));
  EXPECT_EQ(wrong_elements(session, plan_of("{shape: [5], mesh: 2, src: S0, dst: R}")), 0);
}

TEST(Run, StoresThePredictionAndTheMeasurementLinked) {
  const TemporaryFolder folder;
  const Finished end = run_meshwright(kGather + Words{"--backend", "cpu", "--check", "--iters", "3", "--db",
                                                      folder / "db", "--trace", folder / "trace.json"});
  ASSERT_EQ(end.status, 0) << end.err;
  const Store store(folder / "db", Store::Access::kRead);
  const RunRecord real = store.get(end.json()["run_id"].integer()),
                  predicted = store.get(real.prediction_id.value_or(0));
  EXPECT_EQ(end.json()["check"].text(), "passed");
  EXPECT_EQ(end.json()["recv_bytes"].integer(), 64);
  EXPECT_EQ(real.summary["step_times_s"].size(), 3);
  EXPECT_EQ(predicted.plan_hash, real.plan_hash);
  EXPECT_EQ(predicted.time_s, real.predicted_time_s);
  EXPECT_GT(load_document(folder / "trace.json")["traceEvents"].size(), 2);
}

TEST(Run, TakesAndGivesShardsAndRefusesWrongOnesWithoutStoring) {
  const TemporaryFolder folder;
  const std::vector<float> first = {0.1F, 2, -3, 4}, second = {10, 20, 30, 40};
  const Words job = {"run",     "shape=[4]", "mesh=2",      "src=P",  "dst=S0",           "--backend", "cpu",
                     "--check", "--input",   folder.path(), "--dump", folder / "out/new", "--db",      folder / "db"};
  write_safetensors(folder / "rank0.safetensors", {{"tensor", DType::kFloat32, {4}, first.data()}});
  EXPECT_THAT(run_meshwright(job).err, HasSubstr("rank1.safetensors"));
  write_safetensors(folder / "rank1.safetensors", {{"tensor", DType::kFloat32, {3}, second.data()}});
  const Finished misshapen = run_meshwright(job);
  EXPECT_EQ(misshapen.status, 2);
  EXPECT_THAT(misshapen.err, HasSubstr("tensor is float32 [3], but the shard of rank 1 is float32 [4]"));
  EXPECT_THAT(Store(folder / "db", Store::Access::kRead).list(), ::testing::IsEmpty());

  write_safetensors(folder / "rank1.safetensors", {{"tensor", DType::kFloat32, {4}, second.data()}});
  ASSERT_EQ(run_meshwright(job).status, 0);
  const float sums[] = {27, 44};
  EXPECT_THAT(read_file(folder / "out/new/rank1.safetensors"),
              ::testing::EndsWith(std::string(reinterpret_cast<const char*>(sums), sizeof sums)));
}

const std::string kTinyTraining = R"({
  model: {model_type: llama, hidden_size: 16, intermediate_size: 24, num_hidden_layers: 2, num_attention_heads: 2, vocab_size: 32},
  batch: {global: 4, micro: 1, seq: 8}, parallel: {dp: 2, pp: 2, zero: 1}, precision: fp32, data: {steps: 2}})";

Finished train(const Words& arguments, const std::string& job = kTinyTraining) {
  return run_meshwright(Words{"run", "-", "--backend", "cpu", "--json"} + arguments, job);
}

TEST(Training, TheCheckCatchesGradientsThatAreScaledWrongly) {
  const Value sound = train({"--check"}).json();
  EXPECT_EQ(sound["check"].text(), "passed") << to_json(sound);
  EXPECT_EQ(sound["losses"].size(), 2);

  Plan plan = plan_of(kTinyTraining);
  for (Program& program : plan.programs) {
    program = flatten(program);
    for (Op& op : program.ops()) {
      auto* kernel = std::get_if<Kernel>(&op.action);
      if (kernel != nullptr && kernel->name == "cross_entropy_backward") kernel->reals[0] *= 1.1;
    }
  }
  const Finished planted = train({"--check"}, plan_to_json(plan));
  EXPECT_EQ(planted.status, 1) << planted.err;
  EXPECT_THAT(planted.json()["check_detail"].text(), HasSubstr("a mean of gradients, is 10"));
}

TEST(Training, BuffersAreAllocatedCloseToThePlannedPeak) {
  for (const char* schedule : {"1f1b", "gpipe", "zb-h1", "zb-v", "interleaved"}) {
    Value job = parse_document(kTinyTraining, {.name = "job"});
    for (const std::string& change : Words{"model.num_hidden_layers=8", "batch.seq=256", "batch.global=16",
                                           "pipeline.schedule=" + std::string(schedule)})
      apply_override(job, change);
    std::int64_t planned = 0, allocated = 0;
    const Plan plan = plan_on_cluster(job, true).plan;
    for (const Program& program : plan.programs) {
      Program flat = flatten(program);
      planned = std::max(planned, peak_memory(program).total());
      allocated = std::max(allocated, lay_out(flat).bytes[0]);
    }
    // Packing is a heuristic, and the last stage of zb-h1 is the hardest case known.
    EXPECT_LE(allocated, planned + planned / (schedule == std::string("zb-h1") ? 25 : 50)) << schedule;
  }
}

TEST(Training, ALossThatIsNotFiniteStopsTheRun) {
  const Finished end = train({"optimizer.lr=1e30", "data.steps=1000"});
  EXPECT_EQ(end.status, 3);
  EXPECT_THAT(end.err, ::testing::ContainsRegex("the loss of step [23] is .*not finite"));
}

TEST(Training, WhatHasNoRealKernelsRunsTimed) {
  const Finished real = train({"precision=fp8"});
  EXPECT_EQ(real.status, 2);
  EXPECT_THAT(real.err, HasSubstr("--compute timed"));
  const Value timed = train({"precision=fp8", "--compute", "timed"}).json();
  EXPECT_GT(timed["recv_bytes"].integer(), 0);
  EXPECT_TRUE(timed["losses"].is_null());
}

Finished with_plug_in(const Words& arguments, const Words& environment = {}) {
  return run_meshwright(arguments, "", environment + Words{"MESHWRIGHT_BACKEND_PATH=" + built("lib/test-plug-in")});
}

TEST(PlugIn, PresentsItsDevicesAsCudaWithUnknownFreeMemory) {
  const Value devices = with_plug_in({"devices", "--json"}).json()["devices"];
  ASSERT_GE(devices.size(), 3);
  EXPECT_EQ(devices.items()[1]["device"].text(), "cuda:1");
  EXPECT_TRUE(devices.items()[1]["free_bytes"].is_null());
  EXPECT_GT(devices.items().back()["free_bytes"].integer(), 0);
  EXPECT_THAT(with_plug_in({"devices"}).out, HasSubstr("unknown"));
}

TEST(PlugIn, RunsJobsUnchanged) {
  const Value asked = with_plug_in(kGather + Words{"--backend", "cuda", "--check"}).json();
  EXPECT_EQ(asked["backend"].text(), "acme");
  EXPECT_EQ(asked["check"].text(), "passed");
  EXPECT_THAT(with_plug_in(kGather).json()["backend_reason"].text(), HasSubstr("2 devices: Acme Anvil"));
  const Finished small = with_plug_in(kGather, {"ACME_FREE_BYTES=100"});
  EXPECT_EQ(small.status, 3);
  EXPECT_THAT(small.err, ::testing::ContainsRegex("cuda:0 on .* has 100 B free"));
}

TEST(PlugIn, RanksThatShareADeviceAreWarnedOf) {
  const Finished crowded = with_plug_in(kGather + Words{"mesh=3", "--backend", "cuda"});
  EXPECT_THAT(crowded.err, HasSubstr("more ranks than GPUs"));
  EXPECT_TRUE(crowded.json()["shared_devices"].flag());
  EXPECT_FALSE(with_plug_in(kGather).json().contains("shared_devices"));
}

TEST(PlugIn, WrongDataFailsTheCheck) {
  const Finished end = with_plug_in(kGather + Words{"--check"}, {"ACME_FAULT=flip"});
  EXPECT_EQ(end.status, 1);
  EXPECT_THAT(end.json()["check_detail"].text(), HasSubstr("1 of 64 elements wrong; tensor[3, 7] is"));
}

// Rank 0 sends and receives in one exchange, and rank 1 in two: NCCL could not make its connections that way.
TEST(Backends, FirstExchangesNeedNotBeGroupedAlikeOnCuda) {
  Plan plan;
  plan.programs.resize(2);
  plan.program_of_rank = {0, 1};
  const GroupId both = plan.add_group({"both", {{0, 1}}});
  for (const Rank rank : {0, 1}) {
    Program& program = plan.programs[rank];
    const Address start{program.add_buffer({.name = "data", .bytes = 16, .lifetime = Lifetime::kPersistent})};
    const Transfer out{1 - rank, start, 8}, in{1 - rank, start + 8, 8};
    program.ops().emplace_back().action = rank == 0 ? Exchange{both, {out}, {in}} : Exchange{both, {}, {in}};
    if (rank == 1) program.ops().emplace_back().action = Exchange{both, {out}, {}};
  }
  ASSERT_EQ(find_fault(plan), std::nullopt);
  setenv("MESHWRIGHT_BACKEND_PATH", built("lib/stand-in").c_str(), 1);
  Session session({.backend = "cuda", .timeout_s = 20, .use_launcher = false});
  EXPECT_NO_THROW(EXPECT_EQ(session.run(plan, {.steps = 1}).received_bytes, received_bytes(plan)));
  unsetenv("MESHWRIGHT_BACKEND_PATH");
}

TEST(Backends, CudaWithoutAGpuIsAnErrorAndAutoSaysWhy) {
  const Words no_gpu = {"CUDA_VISIBLE_DEVICES=", "MESHWRIGHT_BACKEND_PATH="};
  const Finished asked = run_meshwright(kGather + Words{"--backend", "cuda"}, "", no_gpu);
  EXPECT_EQ(asked.status, 3);
  EXPECT_THAT(asked.err, HasSubstr("the cuda back end cannot be used"));
  const Value chosen = run_meshwright(kGather, "", no_gpu).json();
  EXPECT_EQ(chosen["backend"].text(), "cpu");
  EXPECT_THAT(chosen["backend_reason"].text(), HasSubstr("not cuda: "));
  EXPECT_THAT(run_meshwright(kGather + Words{"--backend", "cude"}).err, HasSubstr("did you mean"));
}

}  // namespace
}  // namespace meshwright::testing
