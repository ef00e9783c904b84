#include "model/training/job/trained_network.h"

#include "model/base/units.h"
#include "model/nn/modules/opaque.h"
#include "model/nn/modules/prediction.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostPredictions = 16;

}  // namespace

void read_trained_network(const Field& field, TrainJob& job) {
  const Field weights = field["data"]["weights"], mtp = field["mtp"], micro = field["batch"]["micro"];
  Network network = read_network(!field["model"] && weights ? weights : field["model"]);
  job.mtp = static_cast<std::int32_t>(mtp.integer_or(0, 0, kMostPredictions));
  if (job.mtp > 0) network = nn::with_predictions(network, job.mtp, mtp);
  if (!mtp && network.config_mtp > 0) {
    network.notes.push_back(fmt::format("The config has {}, left out here; mtp={} trains {}.",
                                        format_count(network.config_mtp, "multi-token prediction layer"),
                                        network.config_mtp, network.config_mtp == 1 ? "it" : "them"));
  }
  if (!network.is_language_model() && !network.config.contains("micro") && micro.value().integer() > 1) {
    network.notes.push_back(fmt::format(
        "The layers' times and activations are taken to be for one sequence; model.micro={0} says they are for {0}.",
        micro.value().integer()));
  }
  for (const std::string_view key : {"attention", "loss"}) {
    if (field[key] && nn::is_traced(network))
      network.notes.push_back(fmt::format("{} does not choose a traced model's kernels: change the module.", key));
  }
  if (const Value& recompute = field["recompute"].value();
      nn::is_traced(network) && (recompute == Value("selective") || recompute == Value("per_op")))
    network.notes.emplace_back("A traced layer is recomputed whole or not at all: selective is none, per_op is full.");
  job.network = std::make_shared<const Network>(std::move(network));
}

}  // namespace meshwright
