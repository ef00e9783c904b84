#include "exec/launch/peers.h"

#include "exec/launch/process.h"
#include "model/base/error.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

using namespace std::chrono_literals;

constexpr int kHub = 0;
constexpr Clock::duration kLongestGoodbye = 3s;

}  // namespace

Peers::Peers(Rank rank, Descriptor socket, Clock::duration silence_limit)
    : rank_(rank),
      silence_limit_(silence_limit),
      switchboard_(silence_limit,
                   {[this] { return heartbeat(); }, [this](const RankMessage& message) { note_end(message); }}) {
  switchboard_.add(kHub, std::move(socket));
}

Value Peers::heartbeat() {
  if (Interrupts::cause()) set_deadline();
  const std::lock_guard lock(mutex_);
  return Value::map({{"progress", progress_.load()}, {"doing", doing_}});
}

void Peers::note_end(const RankMessage& message) {
  const bool lost = message.kind == RankMessage::Kind::kLost;
  if (!lost && message.kind != RankMessage::Kind::kEnd) return;
  const std::lock_guard lock(mutex_);
  lost_ = lost;
  ended_well_ = ended_well_ || (!lost && message.body.is_null());
  if (ended_well_) return;
  if (!lost) {
    cause_ = message.body.text();
  } else if (cause_.empty()) {
    const std::string limit = format_seconds(std::chrono::duration<double>(silence_limit_).count());
    cause_ = fmt::format("rank 0 {}; rank {} was {}",
                         message.body.flag()
                             ? "has not been heard for " + limit + ": it is stopped, or the link to it is cut"
                             : "went away",
                         rank_, doing_);
  }
  failed_ = true;
  set_deadline();
}

void Peers::set_deadline() { deadline_ = std::min(deadline_.load(), Clock::now() + kLongestGoodbye + 1s); }

bool Peers::is_overdue() const { return Clock::now() > deadline_.load(); }

void Peers::check() const {
  if (failed_) throw Cancelled();
  if (const auto cause = Interrupts::cause()) throw RunError(*cause);
}

void Peers::progress() {
  progress_.fetch_add(1, std::memory_order_relaxed);
  check();
}

void Peers::set_doing(std::string doing) {
  const std::lock_guard lock(mutex_);
  doing_ = std::move(doing);
}

void Peers::send(RankMessage::Kind kind, Value body) { switchboard_.send(kHub, {kind, std::move(body)}); }

RankMessage Peers::next_message() {
  while (true) {
    auto delivery = switchboard_.receive(100ms);
    check();
    if (delivery) return std::move(delivery->message);
  }
}

void Peers::keep_letter(const RankMessage& letter) {
  letters_[static_cast<Rank>(letter.body["peer"].integer())].push_back(letter.body["data"]);
}

RankMessage Peers::next_from_hub() {
  while (true) {
    RankMessage message = next_message();
    if (message.kind != RankMessage::Kind::kLetter) return message;
    keep_letter(message);
  }
}

void Peers::send_to(Rank peer, Value data) {
  Value body = Value::map({{"peer", peer}});
  body.append("data", std::move(data));
  send(RankMessage::Kind::kLetter, std::move(body));
}

Value Peers::receive_from(Rank peer) {
  std::deque<Value>& waiting = letters_[peer];
  while (waiting.empty()) {
    const RankMessage message = next_message();
    if (message.kind != RankMessage::Kind::kLetter) throw Cancelled();
    keep_letter(message);
  }
  Value first = std::move(waiting.front());
  waiting.pop_front();
  return first;
}

std::optional<Value> Peers::next_order() {
  RankMessage message = next_from_hub();
  if (message.kind != RankMessage::Kind::kOrder) return std::nullopt;
  return std::move(message.body);
}

std::vector<Value> Peers::all_gather(const std::vector<Rank>& ranks, Value mine) {
  Value body = Value::map({{"ranks", pack(ranks)}});
  body.append("data", std::move(mine));
  send(RankMessage::Kind::kGather, std::move(body));
  const RankMessage answer = next_from_hub();
  if (answer.kind != RankMessage::Kind::kGather) throw Cancelled();
  return answer.body.items();
}

std::string Peers::report_failure(const std::string& cause, bool bad_input) {
  std::unique_lock lock(mutex_);
  Value report = Value::map({{"cause", cause}, {"input", bad_input}, {"doing", doing_}});
  lock.unlock();
  send(RankMessage::Kind::kFailure, std::move(report));
  const Clock::time_point deadline = Clock::now() + kLongestGoodbye;
  while (!failed_ && Clock::now() < deadline) switchboard_.receive(10ms);
  set_deadline();
  lock.lock();
  return cause_.empty() ? cause : cause_;
}

void Peers::linger() {
  const Clock::time_point deadline = Clock::now() + kLongestGoodbye;
  while (!lost_ && Clock::now() < deadline) switchboard_.receive(10ms);
  std::this_thread::sleep_for(200ms);
}

}  // namespace meshwright
