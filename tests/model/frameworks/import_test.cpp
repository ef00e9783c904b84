#include "model/frameworks/import.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "model/base/document.h"
#include "model/nn/network.h"
#include "sim/predict/planning.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

using ::testing::ElementsAre;
using testing::error_of;
using testing::Mentions;

constexpr std::string_view kScript = R"sh(#!/bin/bash
GPUS_PER_NODE=8
NODES=${NODES:-4}   # --num-layers 1 in a comment
export TP=2
LAUNCH=(--nproc_per_node $GPUS_PER_NODE --nnodes=$NODES --master_addr $(hostname -i))
MODEL=(
    --num-layers 24 --hidden-size $((16 * (60 + 68)))  # 2048
    --num-attention-heads 16 --seq-length 2048
)
REST="--micro-batch-size 2 \
      --global-batch-size 64 --tensor-model-parallel-size ${TP} --fp16"
echo "--hidden-size 7"
torchrun "${LAUNCH[@]}" pretrain_gpt.py "${MODEL[@]}" $REST \
    --pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 3 \
    --data-path 'my data' --log-interval 10 2>&1 | tee log.txt
)sh";

TEST(Import, ReadsAShellScriptWithoutRunningIt) {
  const Imported imported = import_megatron(kScript, {"run.sh"}, std::nullopt);
  const Value& job = imported.job;
  EXPECT_EQ(job["gpus"].integer(), 32);
  EXPECT_EQ(job["model"]["hidden_size"].integer(), 2048);
  EXPECT_EQ(job["parallel"]["tp"].integer(), 2);
  EXPECT_EQ(to_json(job["pipeline"]["split_spec"]), "[7,7,7,3]");
  EXPECT_EQ(job["precision"].text(), "fp16");
  EXPECT_THAT(imported.not_modelled, ElementsAre("--data-path my data", "--log-interval 10"));
  EXPECT_EQ(plan_on_cluster(job).plan.ranks(), 32);
}

Imported import_after(const std::string& lines, const std::string& flags = "") {
  return import_megatron(lines +
                             "\npython a.py --num-layers $L --hidden-size 64 --num-attention-heads 4 "
                             "--seq-length 8 --micro-batch-size 1 --vocab-size 128 " +
                             flags,
                         {"run.sh"}, std::nullopt);
}

TEST(Import, TakesTheBranchThatTheShellWould) {
  for (const char* lines :
       {"M=7; if [ $M = 7 ]; then L=8; elif [ $M = 13 ]; then L=2; else L=3; fi",
        "M=13b; if [[ $M == 7* ]]; then L=2; elif [[ $M == 13* && ! -z $M ]]; then L=8; else L=3; fi",
        "M=b\ncase $M in\n a) L=2;;\n b|c) if false; then L=1; else L=8; fi\n ;;\n *) L=3\nesac",
        "L=8; F=false; if $F; then case a in a) L=2;; esac; fi", "L=8; [ $L -gt 9 ] && { L=1; L=2; }",
        "L=2; [ $L -ne 2 ] 2>&1 || L=8", "L=2; if (( L * 2 >= 4 )); then L=8; fi", ": ${L:=8}", "L=$1; L=${L:-${M:-8}}",
        "declare -a L=(8)", "L=$((2**3 % 10))", "cat <<'EOF' >f\nit's L=2\nEOF\nL=8",
        "L=8; if [ ! -d out ]; then mkdir out; fi"}) {
    const Imported imported = import_after(lines);
    EXPECT_EQ(imported.job["model"]["num_hidden_layers"].integer(), 8) << lines;
    EXPECT_THAT(imported.notes, ::testing::Each(::testing::Not(Mentions("Line")))) << lines;
  }
}

TEST(Import, SaysWhatTheScriptLeavesOpen) {
  const auto notes = [](const Imported& imported) { return to_json(Value::list(imported.notes)); };
  EXPECT_THAT(notes(import_after("L=8\nif [ -f big ]; then L=9; fi")), Mentions("Line 2", "-f big", "false"));
  EXPECT_THAT(notes(import_after("[ -z \"$L\" ] && L=8")), Mentions("Line 1", "$L", "true"));
  EXPECT_THAT(notes(import_after("L=8", "--lr 1 $MORE --bf16 $REST")), Mentions("$MORE", "$REST"));
  EXPECT_THAT(error_of([] { import_after("case $1 in a) L=2;; esac"); }), Mentions("$L is not set", "case $1"));
}

TEST(Import, ReadsSlurmAndDeepSpeed) {
  EXPECT_EQ(import_after("#SBATCH -N 4\n#SBATCH --gres=gpu:h100:8\nL=8").job["gpus"].integer(), 32);
  const Value job = import_after("L=8",
                                 "--num_nodes 2 --num_gpus 8 --deepspeed --zero-stage 1 "
                                 "--pipeline-model-parallel-size 2 --virtual-pipeline-model-parallel-size 4")
                        .job;
  EXPECT_EQ(job["gpus"].integer(), 16);
  EXPECT_EQ(job["parallel"]["zero"].integer(), 1);
  EXPECT_EQ(job["pipeline"]["chunks"].integer(), 4);
}

constexpr std::string_view kSmall =
    " --hidden-size 64 --num-attention-heads 4 --seq-length 8 --micro-batch-size 1 --vocab-size 128 ";

TEST(Import, CountsTheRanksOfEachLauncher) {
  for (const auto& [start, ranks] : std::vector<std::pair<std::string, std::int64_t>>{
           {"mpirun -np 16 -x A=1 --bind-to none python", 16},
           {"srun -N 3 --ntasks-per-node=4 python", 12},
           {"srun -n24 python -u", 24},
           {"srun -N2 --ntasks-per-node 1 --gres=gpu:8 torchrun --nnodes $(hostname) --nproc_per_node 8", 16},
           {"#SBATCH --nodes=5\nsrun torchrun --nnodes $SLURM_NNODES --nproc_per_node 4", 20},
           {"#SBATCH -N 2\n#SBATCH --ntasks-per-node=8\nsrun --mpi=pmix python", 16},
           {"accelerate launch --num_processes 6", 6}}) {
    const Imported imported =
        import_megatron(fmt::format("{} a.py --num-layers 2{}", start, kSmall), {"run.sh"}, std::nullopt);
    EXPECT_EQ(imported.job["gpus"].integer(), ranks) << start;
    EXPECT_THAT(imported.not_modelled, ElementsAre()) << start;
  }
}

TEST(Import, TakesTheUsersArgumentsAndEnvironment) {
  for (const char* lines :
       {"L=$2", "shift; L=${1:-3}", "f() { L=$1; }\nL=1; f $2", "function g {\n L=1\n}\nL=$2", "L=$((N * $#))",
        "case $1 in 7B) L=8;; *) L=1;; esac", "L=`expr $N + $N`", "L=1; [ \"$1\" = 7B ] && L=${@:2}"}) {
    const std::string text = fmt::format("{}\npython a.py --num-layers $L{}", lines, kSmall);
    const Imported imported = import_megatron(text, {"run.sh"}, 1, {}, {{"7B", "8"}, {{"N", "4"}}});
    EXPECT_EQ(imported.job["model"]["num_hidden_layers"].integer(), 8) << lines;
    EXPECT_THAT(imported.notes, ElementsAre()) << lines;
  }
  EXPECT_THAT(error_of([] { import_after("L=$1"); }), Mentions("$1 is not given", "after its name"));
}

TEST(Import, GoesIntoTheFilesThatAScriptReads) {
  const testing::TemporaryFolder folder;
  folder.write("model.sh", fmt::format("source ./model.sh\nMODEL=(--num-layers $1{})", kSmall));
  folder.write(
      "train.sh",
      "HERE=\"$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\"\n. \"$HERE/model.sh\" $1\npython a.py ${MODEL[@]}");
  const std::string text =
      fmt::format("source /no/such/env.sh\ntouch {}\nsrun -n 4 bash $(dirname $0)/train.sh 6", folder / "ran");
  const Imported imported = import_megatron(text, {"job.sh", folder.path()}, std::nullopt);
  EXPECT_EQ(imported.job["model"]["num_hidden_layers"].integer(), 6);
  EXPECT_EQ(imported.job["gpus"].integer(), 4);
  EXPECT_THAT(imported.notes,
              ElementsAre(Mentions("Line 1", "env.sh is not there"), Mentions("Line 3", "reads itself")));
  EXPECT_FALSE(std::filesystem::exists(folder / "ran"));
  EXPECT_THAT(error_of([] { import_after("f() { f; }; f"); }), Mentions("nested too deeply"));
}

TEST(Import, ModelsOrRefusesWhatChangesTheNetwork) {
  const auto parameters = [](const std::string& flags) {
    const Imported imported =
        import_after("L=2", "--disable-bias-linear --normalization RMSNorm --position-embedding-type rope " + flags);
    EXPECT_THAT(imported.not_modelled, ElementsAre()) << flags;
    return read_network(Field(imported.job["model"])).parameter_count();
  };
  const std::int64_t plain = parameters(""), square = 64 * 64;
  EXPECT_EQ(plain, 128 * 64 + 2 * (12 * square + 2 * 64) + 64);
  EXPECT_EQ(parameters("--squared-relu --group-query-attention --num-query-groups 2"), plain - 2 * square);
  EXPECT_EQ(parameters("--attention-output-gate --softmax-type learnable"), plain + 2 * (square + 4));
  EXPECT_EQ(parameters("--num-experts 4 --moe-layer-freq 2"), plain + 3 * 8 * square + 4 * 64);
  EXPECT_EQ(parameters("--num-experts 2 --moe-shared-expert-intermediate-size 32 --moe-shared-expert-gate"),
            plain + 2 * (8 * square + 2 * 64 + square + 64));
  EXPECT_THAT(import_after("L=2", "--apply-layernorm-1p").notes,
              ::testing::Contains(Mentions("--apply-layernorm-1p", "arithmetic")));
  for (const std::string flag : {"--enable-mhc-connections", "--spec my.module spec", "--decoder-num-layers 2"})
    EXPECT_THAT(error_of([&] { import_after("L=2", flag); }),
                Mentions(flag.substr(0, flag.find(' ')), "changes the network"));
  EXPECT_THAT(error_of([] { import_megatron("python pretrain_bert.py --num-layers 2", {"run.sh"}, 1); }),
              Mentions("pretrain_bert.py"));
}

TEST(Import, ReadsHybridsAndOtherKindsOfAttention) {
  const std::string plain = "L=2", norms = "--disable-bias-linear --normalization RMSNorm ";
  const auto model = [&](const std::string& flags) { return import_after(plain, norms + flags).job["model"]; };
  const Value hybrid = model("--position-embedding-type none --hybrid-layer-pattern 'M*' --mamba-num-groups 2");
  EXPECT_EQ(hybrid["model_type"].text(), "nemotron_h");
  EXPECT_EQ(hybrid["mamba_num_heads"].integer(), 2);
  const Value linear = model(
      "--swiglu --position-embedding-type rope --qk-layernorm --attention-output-gate "
      "--experimental-attention-variant gated_delta_net --linear-attention-freq 2");
  EXPECT_EQ(to_json(linear["layer_types"]), R"(["linear_attention","full_attention"])");
  const Value sparse = model(
      "--swiglu --multi-latent-attention --q-lora-rank 16 --num-experts 4 --moe-router-score-function sigmoid "
      "--moe-router-enable-expert-bias --experimental-attention-variant dsa --dsa-indexer-n-heads 2 "
      "--dsa-indexer-head-dim 64 --dsa-indexer-topk 8");
  EXPECT_EQ(sparse["index_topk"].integer(), 8);
  EXPECT_THAT(error_of([&] { model("--hybrid-layer-pattern 'M*'"); }),
              Mentions("--hybrid-layer-pattern", "Nemotron-H"));
  EXPECT_THAT(error_of([&] { model("--experimental-attention-variant gdn"); }), Mentions("Qwen3-Next"));
}

TEST(Import, ReadsDeepSpeedsJson) {
  const std::string text =
      R"({"train_batch_size": "auto", "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 4,
    "bf16": {"enabled": "auto"}, "steps_per_print": 5,
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 2e8, "offload_optimizer": {"device": "cpu"}}})";
  const Imported imported = import_deepspeed(text, {"ds.json"}, 8, "llama-3-8b");
  EXPECT_EQ(to_json(imported.job["batch"]), R"({"global":64,"micro":2})");
  EXPECT_EQ(to_json(imported.job["parallel"]), R"({"tp":1,"zero":2,"offload":"optimizer"})");
  EXPECT_EQ(to_json(imported.job["framework"]),
            R"({"preset":"deepspeed","overlap_reduce":false,"bucket_bytes":400000000})");
  EXPECT_THAT(imported.not_modelled, ElementsAre("steps_per_print = 5"));
  const auto error = [](const std::string& json, const Value& model) {
    return error_of([&] { import_deepspeed(json, {"ds.json"}, 8, model); });
  };
  EXPECT_THAT(error(text, {}), Mentions("ds.json", "model="));
  EXPECT_THAT(error("{\"zero_optimization\":\n{\"stage\": 4}}", "gpt2"),
              Mentions("ds.json:2", "zero_optimization.stage"));
}

TEST(Import, FillsDeepSpeedsAutoAsTheTrainerDoes) {
  const std::string text =
      R"({"train_micro_batch_size_per_gpu": 1, "sequence_parallel_size": 2, "gradient_clipping": "auto",
    "bf16": {"enabled": "auto"}, "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto",
    "stage3_prefetch_bucket_size": "auto", "stage3_param_persistence_threshold": "auto"}})";
  const Value job = import_deepspeed(text, {"ds.json"}, 8, "llama-3-8b").job;
  EXPECT_EQ(to_json(job["framework"]), R"({"preset":"deepspeed","bucket_bytes":33554432,)"
                                       R"("prefetch_parameters":15099494,"persistent_elements":40960})");
  EXPECT_EQ(job["optimizer"]["clip"].number(), 1);
  EXPECT_EQ(job["parallel"]["cp"].integer(), 2);
  EXPECT_EQ(job["batch"]["global"].integer(), 4);
}

TEST(Import, ReadsOneOfAFilesRecipes) {
  const std::string text = R"(from torchtitan.models.llama3 import model_registry
def base() -> Trainer.Config:
    """steps=1 is no setting."""
    tokens = 2 * 4096
    return Trainer.Config(model_spec=model_registry("8B"), training=TrainingConfig(local_batch_size=2, seq_len=tokens),
        validator=Validator.Config(steps=5), loss=ChunkedLossWrapper.Config())

def wide() -> Trainer.Config:
    config = base()
    config.parallelism.tensor_parallel_degree = 4  # pipeline_parallel_degree = 2
    config.activation_checkpoint = FullAC.Config()
    return config
)";
  const Value job = import_torchtitan(text, {"a.py"}, 8, {}, {{"wide"}}).job;
  EXPECT_EQ(to_json(job["batch"]), R"({"global":4,"micro":2,"seq":8192})");
  EXPECT_EQ(job["parallel"]["tp"].integer(), 4);
  EXPECT_EQ(job["recompute"].text() + " " + job["loss"].text(), "full chunked");
  EXPECT_FALSE(job.contains("budget"));
  EXPECT_THAT(error_of([&] { import_torchtitan(text, {"a.py"}, 8); }), Mentions("base, wide"));
}

TEST(Import, ReadsOlderTorchtitanFilesWithAnyModel) {
  const Value job = import_torchtitan(
                        "[model]\nflavor = '1B'\n[training]\nbatch_size = 4\ntensor_parallel_degree = 2\n"
                        "[experimental]\npipeline_parallel_degree = 2",
                        {"a.toml"}, 8, "llama-3.2-1b")
                        .job;
  EXPECT_EQ(job["parallel"]["dp"].integer(), 2);
  EXPECT_EQ(job["batch"]["global"].integer(), 8);
  EXPECT_EQ(to_json(job["pipeline"]["split_spec"]), "[8,8]");
}

TEST(Import, RefusesBadTextByLine) {
  const auto megatron = [](const std::string& text) { return error_of([&] { import_megatron(text, {"run.sh"}, 8); }); };
  const auto titan = [](const std::string& text) { return error_of([&] { import_torchtitan(text, {"a.toml"}, 8); }); };
  EXPECT_THAT(megatron("python a.py \\\n --num-layers $1"), Mentions("run.sh:2", "--num-layers"));
  EXPECT_THAT(megatron("\nA='--num-layers"), Mentions("run.sh:2", "never closed"));
  EXPECT_THAT(megatron("ls"), Mentions("no Megatron arguments"));
  std::string doubling = "A=xx\n";
  for (int i = 0; i < 64; ++i) doubling += "A=$A$A\n";
  EXPECT_THAT(megatron(doubling), Mentions("grow past"));
  EXPECT_THAT(titan("[model]\nflavor = 8B"), Mentions("a.toml:2", "TOML"));
  EXPECT_THAT(titan("[model]\nflavor = '9B'"), Mentions("a.toml:2", "model.flavor", "8B"));
}

TEST(Import, FollowsTorchtitansDefaults) {
  const Imported imported = import_torchtitan(
      "[model]\nflavor = '8B'\n[parallelism]\npipeline_parallel_degree = 4\n[metrics]\nlog_freq = 5", {"a.toml"}, 16);
  EXPECT_EQ(to_json(imported.job["pipeline"]["split_spec"]), "[8,9,8,7]");
  EXPECT_EQ(imported.job["batch"]["global"].integer(), 32);
  EXPECT_EQ(imported.job["parallel"]["zero"].integer(), 1);
  EXPECT_THAT(imported.not_modelled, ElementsAre("metrics.log_freq = 5"));
}

}  // namespace
}  // namespace meshwright
