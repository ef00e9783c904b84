#include "model/training/uncertainty.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "model/base/bundled.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/cluster.h"
#include "model/cluster/tuning.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/recurrent.h"
#include "model/training/job/rates.h"
#include "model/training/job/train_job.h"

namespace meshwright {
namespace {

/// These three are judgements, since nothing was measured where they apply. They add to an error in quadrature.
constexpr double kUnseenFeature = 0.08;
constexpr double kUnseenClass = 0.2;
constexpr double kBorrowedGpu = 0.25;
/// Ranks that run our own executor keep to the planned memory, and CPUs to about this share of the calibrated time.
constexpr double kExecutorMemoryError = 0.02;
constexpr double kCpuTimeError = 0.15;

/// The records of data/measurements/errors.yaml, which `./dev accuracy training` writes.
struct ClassError {
  Traits traits;  // with every feature that any of its runs has
  std::int64_t runs = 0;
  double error = 0;

  static void fields(auto& self, auto&& f) {
    f("", self.traits);
    f("runs", self.runs);
    f("error", self.error);
  }
};

struct MemoryError {
  std::string framework;
  double error = 0;
  double headroom = 0;

  static void fields(auto& self, auto&& f) {
    f("framework", self.framework);
    f("error", self.error);
    f("headroom", self.headroom);
  }
};

struct LeftOutErrors {
  std::vector<ClassError> time;
  std::vector<MemoryError> memory;
  /// The median error of a lead in a sweep, over the error of its runs' class.
  double lead_share = 0;

  static void fields(auto& self, auto&& f) {
    f("time", self.time);
    f("memory", self.memory);
    f("lead_share", self.lead_share);
  }
};

const LeftOutErrors& left_out_errors() {
  static const auto kErrors = read_record<LeftOutErrors>(Field(*bundled_document("measurements", "errors")));
  return kErrors;
}

std::ptrdiff_t generations_apart(const Traits& a, const Traits& b) {
  constexpr std::array kByAge = {Generation::kAmpere, Generation::kAda, Generation::kHopper, Generation::kBlackwell};
  const auto place = [&](const Traits& of) {
    return std::ranges::find(kByAge, of.generation, [](Generation generation) { return name_of(generation); });
  };
  return place(a) == kByAge.end() || place(b) == kByAge.end() ? 0 : std::abs(place(a) - place(b));
}

/// Of those that share the most with the job, the one with the most runs. Experts count most, and LoRA least.
const ClassError& nearest_class(const Traits& traits) {
  const auto has_lora = [](const Traits& of) { return std::ranges::count(of.features, "LoRA") > 0; };
  return *std::ranges::max_element(left_out_errors().time, {}, [&](const ClassError& known) {
    return std::tuple(known.traits.moe == traits.moe, known.traits.framework == traits.framework,
                      -generations_apart(known.traits, traits), has_lora(known.traits) == has_lora(traits), known.runs);
  });
}

void add_published_time_error(const Traits& traits, const Cluster& cluster, Uncertainty& uncertainty) {
  const ClassError& like = nearest_class(traits);
  double squared = like.error * like.error;
  std::vector<std::string> unseen;
  const auto widen = [&](std::string what, double by) {
    unseen.push_back(std::move(what));
    squared += by * by;
  };
  if (like.traits.framework != traits.framework) widen(fmt::format("the framework {}", traits.framework), kUnseenClass);
  if (!borrowed_figures(cluster.description).keys.empty()) {
    widen("a custom GPU", kBorrowedGpu);
  } else if (like.traits.generation != traits.generation) {
    widen(fmt::format("the GPU {}", cluster.device.name), kUnseenClass);
  }
  for (const std::string& feature : traits.features) {
    if (std::ranges::count(like.traits.features, feature) == 0) widen(feature, kUnseenFeature);
  }
  uncertainty.time_error = std::sqrt(squared);
  std::string generation = like.traits.generation;
  generation.front() = static_cast<char>(std::toupper(generation.front()));
  uncertainty.basis = fmt::format("The range comes from {} of {} models under {} on {} GPUs, each left out of the fit.",
                                  format_count(like.runs, "published run"), like.traits.moe ? "MoE" : "dense",
                                  like.traits.framework, generation);
  if (!unseen.empty())
    uncertainty.basis += fmt::format(" It is wider for what none of them has: {}.", join(unseen, ", "));
}

/// Where no peak of the framework was published, the worst of the others stands in.
MemoryError published_memory_error(const std::string& framework) {
  MemoryError worst;
  for (const MemoryError& known : left_out_errors().memory) {
    if (known.framework == framework) return known;
    worst = {framework, std::max(worst.error, known.error), std::max(worst.headroom, known.headroom)};
  }
  return worst;
}

}  // namespace

Traits traits_of(const TrainJob& job, const Cluster& cluster) {
  const Parallelism& parallel = job.parallel;
  Traits traits{job.framework.name, std::string(name_of(cluster.device.tuning->generation)),
                job.network->experts() > 0};
  const auto add_if = [&](bool has, std::string feature) {
    if (has) traits.features.push_back(std::move(feature));
  };
  add_if(job.quantized() || job.precision == Precision::kFp32, fmt::format("precision {}", name_of(job.precision)));
  add_if(job.fp8_attention, "fp8 attention");
  add_if(!job.flash_attention, "unfused attention");
  add_if(job.network->find<nn::LatentAttention>() != nullptr, "latent attention");
  add_if(job.network->find<nn::Mamba2>() != nullptr || job.network->find<nn::GatedDeltaNet>() != nullptr,
         "recurrent layers");
  add_if(job.optimizer.kind == Optimizer::Kind::kMuon, "Muon");
  add_if(job.lora.has_value(), "LoRA");
  add_if(parallel.tp > 1, "tensor parallelism");
  add_if(parallel.pp > 1, "a pipeline");
  add_if(parallel.cp > 1, "context parallelism");
  add_if(parallel.zero > 1, "ZeRO stage 2 or 3");
  add_if(parallel.offload != Offload::kNone, "offloaded state");
  add_if(bool(parallel.offload_activations), "offloaded activations");
  add_if(cluster.nvlink.bandwidth == 0 && parallel.ranks() > 1, "GPUs without NVLink");
  return traits;
}

Uncertainty uncertainty_of(const TrainJob& job, const Cluster& cluster) {
  const Traits traits = traits_of(job, cluster);
  const FrameworkRates& rates = *job.framework.rates;
  const MemoryError memory = published_memory_error(traits.framework);
  Uncertainty uncertainty{.memory_error = memory.error, .headroom = memory.headroom};
  if (rates.time_error > 0) {
    uncertainty.time_error = rates.time_error;
    uncertainty.basis = "The range comes from the runs that the profile was calibrated to.";
  } else if (cluster.shared_cores > 0) {
    uncertainty.time_error = cluster.calibrated ? kCpuTimeError : 1;
    uncertainty.basis = cluster.calibrated ? "The range is that of calibrated CPU hosts." : "The range is a guess.";
  } else {
    add_published_time_error(traits, cluster, uncertainty);
  }
  if (cluster.shared_cores > 0 || traits.framework == "meshwright")
    uncertainty.memory_error = uncertainty.headroom = kExecutorMemoryError;
  if (rates.memory_error > 0) uncertainty.memory_error = uncertainty.headroom = rates.memory_error;
  uncertainty.margin = uncertainty.time_error * left_out_errors().lead_share;
  return uncertainty;
}

}  // namespace meshwright
