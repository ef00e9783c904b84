#include "sim/profiler/names.h"

#include <algorithm>
#include <initializer_list>

#include "model/base/text.h"

namespace meshwright::profiler {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

std::string squeezed(std::string_view name) {
  std::string text = lower(name);
  std::erase_if(text, [](char letter) { return letter == '_' || letter == ' ' || letter == '-'; });
  return text;
}

}  // namespace

Category category_of_kernel(std::string_view name) {
  std::string text = lower(name);
  const bool deep_ep = mentions(text, {"deep_ep::", "hybrid_ep::"}) && mentions(text, {"dispatch", "combine"}) &&
                       !mentions(text, {"layout"});
  if (text.starts_with("nccl") || deep_ep || mentions(text, {"rccl", "mscclkernel", "userbuffers_", "kuserbuffers"}))
    return Category::kCommunication;
  // Inductor names a fused element-wise kernel after all the operators around it.
  if (text.starts_with("triton_") && !text.starts_with("triton_tem")) return Category::kOtherKernel;
  if (mentions(text, {"adam", "lambstage", "sgdfunctor", "fusedsgd"})) return Category::kOptimizer;
  if (mentions(text, {"at::native::"}) && !mentions(text, {"conv_depthwise"})) return Category::kOtherKernel;
  if (mentions(text, {"flash", "fmha", "sdpa", "attention", "attn"}) && !mentions(text, {"softmax_warp", "rope"}))
    return Category::kAttention;
  if (mentions(text, {"gemm", "gemv", "nvjet", "xmma", "cublas", "matmul", "cijk_", "triton_tem", "splitkreduce",
                      "scudnn", "cudnn_fp16", "wgrad", "dgrad", "fprop", "winograd", "convolve", "conv_depthwise"}))
    return Category::kMatmul;
  return Category::kOtherKernel;
}

Category category_of_operator(std::string_view name) {
  if (mentions(name, {"attention"})) return Category::kAttention;
  const bool product = name.ends_with("mm") || name.ends_with("mm_") || name.ends_with("::mv") ||
                       name.ends_with("::addmv") || mentions(name, {"convolution"});
  return product ? Category::kMatmul : Category::kOtherKernel;
}

std::optional<CollectiveOp> collective_named(std::string_view name) {
  using enum CollectiveOp;
  // A barrier is an all-reduce of one element.
  constexpr std::pair<std::string_view, CollectiveOp> kWords[] = {
      {"allreduce", kAllReduce}, {"allgather", kAllGather}, {"reducescatter", kReduceScatter},
      {"alltoall", kAllToAll},   {"dispatch", kAllToAll},   {"combine", kAllToAll},
      {"broadcast", kBroadcast}, {"barrier", kAllReduce},   {"reduce", kReduce},
      {"send", kSendRecv},       {"recv", kSendRecv}};
  const std::string text = squeezed(name.substr(0, name.find_first_of("(<")));
  for (const auto& [word, op] : kWords) {
    if (mentions(text, {word})) return op;
  }
  return std::nullopt;
}

int element_bytes(std::string_view type) {
  const std::string text = squeezed(type);
  if (mentions(text, {"float8", "float4", "byte", "char", "bool"})) return 1;
  if (mentions(text, {"half", "float16", "short"})) return 2;
  if (mentions(text, {"double", "long"})) return 8;
  return mentions(text, {"float", "int"}) ? 4 : 0;
}

std::string group_name(std::string_view description) {
  const std::string text = squeezed(description);
  if (text == "defaultpg") return "world";
  if (text == "undefined") return "";
  if (mentions(text, {"tensorand", "meshloss"})) return std::string(description);
  if (mentions(text, {"dataparallel", "meshdp", "meshfsdp", "meshefsdp", "meshbatch"})) return "dp";
  if (mentions(text, {"tensormodelparallelgroup", "experttensorparallel", "meshtp"})) return "tp";
  if (mentions(text, {"pipelinemodelparallel", "meshpp"})) return "pp";
  if (mentions(text, {"contextparallel", "meshcp"})) return "cp";
  if (mentions(text, {"expertmodelparallel", "meshep"})) return "ep";
  return std::string(description);
}

HostRole role_of_host_event(std::string_view name) {
  if (name.starts_with("aten::")) return HostRole::kOperator;
  if (name.starts_with("ProfilerStep")) return HostRole::kStep;
  if (name.starts_with("Optimizer.step")) return HostRole::kOptimizer;
  if (name.starts_with("nccl:") || name == "record_param_comms") return HostRole::kLaunchesCollective;
  if (name.starts_with("gloo:") || name.starts_with("mpi:") || name.starts_with("ucc:"))
    return HostRole::kRunsCollective;
  return mentions(squeezed(name), {"dataload", "getbatch", "nextbatch", "batchgenerator"}) ? HostRole::kDataLoader
                                                                                           : HostRole::kOther;
}

}  // namespace meshwright::profiler
