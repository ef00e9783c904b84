#include "exec/runtime/rank/serve.h"

#include <csignal>
#include <cstdio>
#include <future>
#include <thread>
#include <tuple>

#include "exec/launch/cores.h"
#include "exec/launch/launcher.h"
#include "exec/launch/process.h"
#include "exec/runtime/host_memory.h"
#include "exec/runtime/rank/rank_run.h"
#include "model/base/error.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

constexpr int kFailed = 3;
constexpr std::chrono::milliseconds kLookInterval{100};

// The hub's orders, one method each. session.cpp gives them.
class Worker {
 public:
  Worker(const RankSetting& setting, Peers& peers) : setting_(setting), peers_(peers) {}

  void serve() {
    using Order = Value (Worker::*)(const Value&);
    static const std::map<std::string, Order> kOrders = {
        {"introduce", &Worker::introduce}, {"clock", &Worker::clock},     {"prepare", &Worker::prepare},
        {"allocate", &Worker::allocate},   {"connect", &Worker::connect}, {"load", &Worker::load},
        {"set_up", &Worker::set_up},       {"steps", &Worker::steps},     {"finish", &Worker::finish},
        {"trace", &Worker::trace},         {"service", &Worker::service}, {"release", &Worker::release},
        {"close", &Worker::close}};
    while (const auto order = peers_.next_order()) {
      Value reply = (this->*kOrders.at((*order)["name"].text()))((*order)["request"]);
      peers_.set_doing("waiting for the other ranks");
      peers_.send(RankMessage::Kind::kReply, std::move(reply));
    }
  }

  // Streams may still be using what the run holds, so they stop first.
  void abandon() { context_.reset(); }

 private:
  Value introduce(const Value&) {
    return Value::map(
        {{"host", host_name()}, {"address", environment("MESHWRIGHT_ADDRESS")}, {"cores", pack(allowed_cores())}});
  }

  Value clock(const Value&) { return nanoseconds_of(Clock::now()); }

  // What NCCL and cuBLAS will yet take of a GPU, at a guess. The driver's context is already off the free memory.
  std::int64_t library_bytes() const {
    constexpr std::int64_t kCommunicatorBytes = 300 << 20, kBlasBytes = 128 << 20;
    std::int64_t bytes = context_ ? 0 : kBlasBytes;
    for (const std::vector<Rank>& list : run_->communicators()) {
      if (list.size() > 1 && !(context_ && context_->has_communicator(list))) bytes += kCommunicatorBytes;
    }
    return bytes;
  }

  // Allocates nothing: it answers what the plan needs here, and what there is.
  Value prepare(const Value& request) {
    peers_.set_doing("reading the plan");
    const Value& seat = request["seats"].items().at(setting_.rank);
    library_ = &find_backend(request["backend"].text());
    run_ = std::make_unique<RankRun>(request, peers_);
    run_->require_kernels(*library_);
    address_ = seat["address"].text();
    const auto launch = request["launched"].flag() ? read_launch(environment, "") : std::nullopt;
    const std::int64_t wanted = launch && launch->device ? *launch->device : seat["local_rank"].integer();
    options_ = {.device = static_cast<std::int32_t>(wanted % std::ssize(library_->devices)),
                .rank = setting_.rank,
                .ranks = run_->plan().ranks(),
                .local_ranks = static_cast<std::int32_t>(seat["local_ranks"].integer()),
                .address = address_.c_str(),
                .timeout_s = setting_.timeout_s};
    const MwDeviceProperties& device = library_->devices[options_.device];
    const auto known = [](std::optional<std::int64_t> bytes) { return bytes ? Value(*bytes) : Value(); };
    return Value::map({{"device", library_->device_name(options_.device)},
                       {"model", device.name},
                       {"bus_id", device.bus_id},
                       {"shares_host_memory", device.host_addressable != 0},
                       {"device_bytes", run_->arena().bytes[0]},
                       {"library_bytes", library_->name == "cuda" ? library_bytes() : 0},
                       {"host_bytes", run_->arena().bytes[1]},
                       {"free_device_bytes", known(library_->free_bytes(options_.device))},
                       {"free_host_bytes", known(free_host_bytes())}});
  }

  Value allocate(const Value& shared_devices) {
    options_.shared_devices = shared_devices.flag() ? 1 : 0;
    peers_.set_doing("opening the back end");
    if (!context_) context_ = std::make_unique<BackendContext>(*library_, options_, peers_);
    run_->allocate(*context_);
    return {};
  }

  Value connect(const Value&) {
    run_->connect(*context_);
    return {};
  }

  Value load(const Value&) {
    run_->load();
    return {};
  }

  Value set_up(const Value&) {
    run_->set_up();
    return {};
  }

  Value steps(const Value& request) { return run_->steps(request["warm_ups"].integer(), request["steps"].integer()); }

  Value finish(const Value&) {
    run_->finish();
    return {};
  }

  Value trace(const Value& request) { return run_->trace(request.integer()); }

  Value service(const Value& order) {
    ServiceCall call{order["request"], peers_, static_cast<Rank>(order["ranks"].integer())};
    if (run_) run_->lend_to(call);
    peers_.set_doing("busy with " + order["service"].text());
    return find_service(order["service"].text())(call);
  }

  Value release(const Value& request) {
    if (context_ && context_->calls().release == nullptr) close(request);
    if (context_) context_->call(&MwBackend::release);
    run_.reset();
    return {};
  }

  Value close(const Value&) {
    peers_.set_doing("closing the back end");
    if (context_) context_->close();
    context_.reset();
    return {};
  }

  const RankSetting setting_;
  Peers& peers_;
  const BackendLibrary* library_ = nullptr;
  std::string address_;
  MwContextOptions options_{};
  std::unique_ptr<RankRun> run_;
  std::unique_ptr<BackendContext> context_;
};

std::optional<std::string> serve_or_report(Worker& worker, Peers& peers) {
  try {
    worker.serve();
    return std::nullopt;
  } catch (const InputError& error) {
    return peers.report_failure(error.what(), true);
  } catch (const std::bad_alloc&) {
    return peers.report_failure("out of memory", false);
  } catch (const std::exception& error) {
    return peers.report_failure(error.what(), false);
  }
}

int serve_and_end(const RankSetting& setting, Peers& peers) {
  auto worker = std::make_unique<Worker>(setting, peers);
  const auto cause = serve_or_report(*worker, peers);
  if (!cause) return 0;
  if (setting.launched) fmt::print(stderr, "error: rank {} ends: {}\n", setting.rank, printable(*cause));
  worker->abandon();
  if (setting.launched) peers.linger();
  std::ignore = worker.release();  // its destructor would wait for the back end's threads
  return kFailed;
}

}  // namespace

int serve(const RankSetting& setting, Descriptor hub) {
  // Gloo writes to its sockets without MSG_NOSIGNAL. A rank that died of its peer's death would take the blame.
  std::signal(SIGPIPE, SIG_IGN);
  std::optional<Interrupts> interrupts;
  if (setting.launched) interrupts.emplace();
  auto peers = std::make_unique<Peers>(setting.rank, std::move(hub), duration_of(setting.timeout_s));
  // On a thread of its own, which can be left behind if it sticks in a back end.
  std::packaged_task<int()> work([setting, &line = *peers] { return serve_and_end(setting, line); });
  std::future<int> status = work.get_future();
  std::thread thread(std::move(work));
  bool ended = false;
  while (!ended && !peers->is_overdue()) ended = status.wait_for(kLookInterval) == std::future_status::ready;
  ended ? thread.join() : thread.detach();
  if (ended && status.get() == 0) return 0;
  std::ignore = peers.release();  // threads that are left may still use it
  return kFailed;
}

}  // namespace meshwright
