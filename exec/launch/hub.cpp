#include "exec/launch/hub.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

using namespace std::chrono_literals;
using Kind = RankMessage::Kind;

constexpr Clock::duration kTimeToReport = 1s;
constexpr std::size_t kMostLines = 8;

double seconds_of(Clock::duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace

Hub::Hub(Clock::duration time_limit, CancelToken cancel)
    : time_limit_(time_limit), cancel_(cancel), switchboard_(time_limit) {}

Hub::~Hub() {
  if (has_failed()) return;
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
  const RankMessage end{Kind::kEnd, unwinding ? Value("rank 0 gave up, and says why") : Value()};
  for (const auto& [rank, member] : members_) switchboard_.send(rank, end);
  const Clock::time_point deadline = Clock::now() + (unwinding ? 0s : 5s);
  for (auto& [rank, member] : members_) {
    if (member.child && !member.child->ending(deadline - Clock::now())) member.child->kill();
  }
}

void Hub::start(Rank rank) {
  int ends[2];
  allow_descriptors(rank);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw RunError("cannot start rank {}: {}", rank, std::strerror(errno));
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  std::vector<std::string> command = {library_folder() + "/" + kRankProgram, std::to_string(rank),
                                      fmt::format("{}", seconds_of(time_limit_))};
  auto child = std::make_unique<Child>(std::move(command), theirs);
  members_[rank].child = std::move(child);
  switchboard_.add(rank, std::move(ours));
}

void Hub::admit(Rank rank, Descriptor socket) {
  members_[rank].host = far_end(socket).host;
  switchboard_.add(rank, std::move(socket));
}

std::vector<Hub::Reply> Hub::ask(Rank count, const std::string& order, Value request, const Listener& listener,
                                 int patience) {
  if (has_failed()) throw RunError("the ranks have ended, because {}", failure_);
  const Interrupts interrupts;
  RankMessage message{Kind::kOrder, Value::map({{"name", order}})};
  message.body.append("request", std::move(request));
  const auto frame = std::make_shared<const std::string>(encode(message));
  for (Rank rank = 0; rank < count; ++rank) switchboard_.send(rank, frame);

  std::vector<Reply> replies(count);
  QuietTime stall;
  std::int64_t progress = 0;
  for (Rank missing = count; missing > 0;) {
    auto delivery = receive(switchboard_.beat());
    if (!delivery) {
      if (const std::int64_t now = total_progress(); std::exchange(progress, now) != now) stall.reset();
      // A rank that has fallen silent is the better explanation, so it is given time to show.
      if (stall.tick() < patience * time_limit_ + 2 * switchboard_.beat()) continue;
      fail(fmt::format("no rank got any further for {}; if the work is only slow, raise --timeout",
                       format_seconds(seconds_of(patience * time_limit_))));
    }
    stall.reset();
    if (delivery->message.kind == Kind::kReply) {
      replies.at(delivery->link) = {std::move(delivery->message.body), delivery->arrived};
      --missing;
    } else if (delivery->message.kind == Kind::kGather) {
      relay(delivery->link, delivery->message.body);
    } else if (delivery->message.kind == Kind::kLetter) {
      const auto to = static_cast<Rank>(delivery->message.body["peer"].integer());
      delivery->message.body.set("peer", delivery->link);
      switchboard_.send(to, delivery->message);
    } else if (listener) {
      try {
        listener(delivery->link, delivery->message.body);
      } catch (const std::exception& error) {
        end_ranks(error.what());
        throw;
      }
    }
  }
  return replies;
}

void Hub::check() { receive(0s); }

std::optional<Switchboard::Delivery> Hub::receive(Clock::duration patience) {
  auto delivery = switchboard_.receive(patience);
  if (cancel_.requested()) {
    end_ranks("cancelled");
    throw Cancelled();
  }
  const bool trouble = delivery && note_trouble(*delivery);
  if (!trouble) {
    if (const auto cause = Interrupts::cause()) fail(*cause);
    return delivery;
  }
  const Member& member = members_.at(delivery->link);
  if (!member.fate.empty()) fail(name(delivery->link) + " " + member.fate);
  const std::string cause = member.report["cause"].text();
  if (!member.report["input"].flag()) fail(fmt::format("{} failed: {}", name(delivery->link), cause));
  end_ranks(cause);
  // Ranks often refuse the same input. The lowest speaks for them, so that the message is the same each time.
  const auto first = std::find_if(members_.begin(), members_.end(),
                                  [](const auto& entry) { return entry.second.report["input"].flag(); });
  throw InputError("{} (on {})", first->second.report["cause"].text(), name(first->first));
}

void Hub::relay(Rank rank, const Value& gather) {
  const std::string& key = gather["ranks"].text();
  std::map<Rank, Value>& given = gathers_[key];
  given[rank] = gather["data"];
  if (given.size() * sizeof(Rank) < key.size()) return;
  const std::vector<Rank> ranks = unpack<Rank>(gather["ranks"]);
  RankMessage all{Kind::kGather};
  for (const Rank member : ranks) all.body.push(std::move(given[member]));
  gathers_.erase(key);
  const auto frame = std::make_shared<const std::string>(encode(all));
  for (const Rank member : ranks) switchboard_.send(member, frame);
}

std::int64_t Hub::total_progress() const {
  std::int64_t total = 0;
  for (const auto& [rank, member] : members_) total += switchboard_.last_heartbeat(rank)["progress"].integer();
  return total;
}

bool Hub::note_trouble(const Switchboard::Delivery& delivery) {
  Member& member = members_.at(delivery.link);
  if (delivery.message.kind == Kind::kFailure) {
    member.report = delivery.message.body;
    return true;
  }
  if (delivery.message.kind != Kind::kLost || !member.report.is_null()) return false;
  if (delivery.message.body.flag()) {
    const char* why = !member.child                ? "stopped, or the link to it is cut"
                      : member.child->is_stopped() ? "stopped"
                                                   : "frozen";
    member.fate = fmt::format("has not been heard for {}: it is {}", format_seconds(seconds_of(time_limit_)), why);
  } else {
    const auto ending = member.child ? member.child->ending(kTimeToReport) : std::nullopt;
    member.fate = ending.value_or("went away: it was killed, or it crashed");
  }
  // A signal to the whole process group reaches the children too.
  if (first_loss_.empty() && !(member.child && Interrupts::cause()))
    first_loss_ = name(delivery.link) + " " + member.fate;
  return true;
}

// Ranks answer with where they were. The lines stay open, so that launched ranks outlast what rank 0 has yet to do.
void Hub::end_ranks(const std::string& cause) {
  failure_ = cause;
  for (const auto& [rank, member] : members_) switchboard_.send(rank, {Kind::kEnd, cause});
  const auto has_answered = [](const auto& entry) {
    return !entry.second.fate.empty() || !entry.second.report.is_null();
  };
  const Clock::time_point deadline = Clock::now() + kTimeToReport;
  while (Clock::now() < deadline && !std::all_of(members_.begin(), members_.end(), has_answered)) {
    if (const auto delivery = switchboard_.receive(10ms)) note_trouble(*delivery);
  }
  for (auto& [rank, member] : members_) {
    if (member.child) member.child->kill();
  }
}

void Hub::fail(const std::string& cause) {
  end_ranks(cause);
  // A rank's death may reach its peers before it reaches the hub, and a launcher answers it with a signal to all.
  throw RunError((first_loss_.empty() ? Interrupts::cause().value_or(cause) : first_loss_) + whereabouts());
}

std::string Hub::name(Rank rank) const {
  const std::string& host = members_.at(rank).host;
  return fmt::format("rank {}{}", rank, host.empty() ? "" : " on " + host);
}

std::string Hub::whereabouts() const {
  std::map<std::string, std::vector<Rank>> by_place;
  for (const auto& [rank, member] : members_) {
    const bool answered = !member.report.is_null();
    const std::string doing = (answered ? member.report : switchboard_.last_heartbeat(rank))["doing"].text();
    if (!doing.empty()) by_place[(answered ? "" : "last heard of ") + doing].push_back(rank);
  }
  // The few that differ from the rest are the likely cause.
  std::vector<std::pair<std::string, std::vector<Rank>>> places(by_place.begin(), by_place.end());
  std::sort(places.begin(), places.end(), [](const auto& a, const auto& b) {
    return std::pair(a.second.size(), a.second[0]) < std::pair(b.second.size(), b.second[0]);
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(places.size(), kMostLines); ++i) {
    const auto& [doing, ranks] = places[i];
    text += fmt::format("\n  rank{} {}: {}", ranks.size() == 1 ? "" : "s", format_ranges(ranks), doing);
  }
  return places.size() > kMostLines ? text + "\n  and more" : text;
}

}  // namespace meshwright
