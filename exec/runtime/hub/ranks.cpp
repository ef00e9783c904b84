#include "exec/runtime/hub/ranks.h"

#include <algorithm>

#include "exec/launch/meeting.h"
#include "exec/runtime/rank/serve.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

// Only rank 0 may throw these errors to the caller, who would store and print a second time.
Descriptor attend(const Meeting& meeting) {
  try {
    return attend_meeting(meeting);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", printable(error.what()));
    throw RankServed(dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3);
  }
}

}  // namespace

Session::Ranks::Ranks(SessionOptions session_options) : options(std::move(session_options)) {
  if (!options.use_launcher) return;
  if (const auto launch = read_launch(environment, options.meet)) {
    meet(*launch);
  } else if (!options.meet.empty()) {
    fmt::print(stderr, "warning: no launcher has started other ranks, so all run here and none meets at {}\n",
               printable(options.meet));
  }
}

Session::Ranks::~Ranks() {
  try {
    if (open_backend_ && !hub_->has_failed()) hub_->ask(hub_->size(), "close");
  } catch (const std::exception& error) {
    fmt::print(stderr, "warning: after the last run, {}\n", error.what());
  }
}

// Rank 0's share of the plans runs in a child, so that this process lives to report and store whatever befalls it.
void Session::Ranks::meet(const Launch& launch) {
  const Meeting meeting{launch, options.job, duration_of(options.timeout_s)};
  if (launch.rank != 0) throw RankServed(serve({launch.rank, options.timeout_s, true}, attend(meeting)));
  launcher = launch.launcher;
  hub_ = std::make_unique<Hub>(meeting.patience, options.cancel);
  hub_->start(0);
  addresses_.resize(launch.ranks);
  // A rank on this host reaches any of its addresses, so only one from elsewhere shows which of them all can use.
  std::string own_address;
  bool proven = false;
  const auto admit = [&](Rank rank, Descriptor socket) {
    const std::string ours = own_end(socket).host, theirs = far_end(socket).host;
    const bool remote = theirs != ours && !is_loopback(theirs);
    if (remote) addresses_[rank] = theirs;
    if (!proven) own_address = ours;
    proven = proven || remote;
    hub_->admit(rank, std::move(socket));
  };
  const Interrupts interrupts;
  try {
    host_meeting(meeting, admit, [&] { hub_->check(); });
  } catch (const RunError& error) {
    if (hub_->has_failed()) throw;
    hub_->fail(error.what());
  }
  std::replace(addresses_.begin(), addresses_.end(), std::string(), own_address);
  introduce();
}

void Session::Ranks::introduce() {
  hosts.clear();
  for (const Hub::Reply& reply : hub_->ask(hub_->size(), "introduce")) {
    const auto rank = static_cast<Rank>(hosts.size());
    hosts.push_back(reply.value["host"].text());
    cores_.push_back(unpack<std::int32_t>(reply.value["cores"]));
    hub_->set_host(rank, hosts.back());
    if (!reply.value["address"].text().empty()) addresses_[rank] = reply.value["address"].text();
  }
}

Hub& Session::Ranks::hub_for(Rank count) {
  if (!launcher.empty()) {
    if (count <= hub_->size()) return *hub_;
    throw InputError("the job has {}, but {} started {}", format_count(count, "rank"), launcher,
                     format_count(hub_->size()));
  }
  if (count > limits::kLocalRanks) {
    throw InputError(
        "the job has {}, and at most {} run on one machine; start them with a launcher, or use `meshwright sim`",
        format_count(count, "rank"), limits::kLocalRanks);
  }
  if (!hub_ || hub_->has_failed()) {
    hub_ = std::make_unique<Hub>(duration_of(options.timeout_s), options.cancel);
    open_backend_.reset();
    have_shared_devices = false;
  }
  while (hub_->size() < count) hub_->start(hub_->size());
  hosts.assign(hub_->size(), host_name());
  addresses_.assign(hub_->size(), "127.0.0.1");
  cores_.resize(hub_->size());
  return *hub_;
}

Value Session::Ranks::seats(Rank count) const {
  std::map<std::string, std::vector<Cores>> on_host;
  std::vector<std::int64_t> places;
  for (Rank rank = 0; rank < count; ++rank) {
    places.push_back(std::ssize(on_host[hosts[rank]]));
    on_host[hosts[rank]].push_back(cores_[rank]);
  }
  Value list = Value::list();
  for (Rank rank = 0; rank < count; ++rank) {
    list.push(Value::map({{"address", addresses_[rank]},
                          {"local_rank", places[rank]},
                          {"local_ranks", ranks_sharing(cores_[rank], on_host[hosts[rank]])}}));
  }
  return list;
}

void Session::Ranks::prepare_for(const std::string& backend, Rank count) {
  if (open_backend_ && *open_backend_ != std::pair(backend, count)) hub_->ask(hub_->size(), "close");
  open_backend_ = {backend, count};
}

void Session::Ranks::release(Rank count) {
  if (!hub_->has_failed()) hub_->ask(count, "release");
}

}  // namespace meshwright
