#include "exec/launch/meeting.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <list>
#include <set>
#include <thread>

#include "exec/launch/message.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/base/version.h"

namespace meshwright {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kGreeting = "meshwright";
constexpr std::string_view kWelcome = "meshwright welcome";
constexpr std::string_view kRefusal = "meshwright refused: ";
constexpr std::size_t kLongestLine = 512;
constexpr std::size_t kMostStrangers = 256;

// FNV-1a, which is the same in every build.
std::string digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::string greeting(const Meeting& meeting) {
  const Launch& launch = meeting.launch;
  return fmt::format("{} {}/{} {} {} {} {}", kGreeting, version(), kProtocolVersion, digest(launch.id),
                     digest(meeting.job), launch.ranks, launch.rank);
}

// Without an id from the launcher, only the job tells apart two launches that share the folder.
std::string notice_path(const Meeting& meeting) {
  const Launch& launch = meeting.launch;
  const bool anonymous = launch.id.find_first_not_of('/') == std::string::npos;
  return fmt::format("{}/.meshwright-meeting-{}-{}", launch.meeting.folder, getuid(),
                     digest(anonymous ? meeting.job : launch.id));
}

std::string place_of(const Meeting& meeting) {
  const MeetingPoint& point = meeting.launch.meeting;
  return point.endpoint ? "at " + name_of(*point.endpoint) : "through the folder " + point.folder;
}

std::string seconds_of(const Meeting& meeting) {
  return format_seconds(std::chrono::duration<double>(meeting.patience).count());
}

void say(const Descriptor& socket, std::string_view text) {
  const std::string line = fmt::format("{}\n", text);
  send(socket.number(), line.data(), line.size(), MSG_NOSIGNAL);
}

enum class Heard : std::uint8_t { kPart, kLine, kNonsense };

// Byte by byte, since messages follow the line.
Heard hear(const Descriptor& socket, std::string& line) {
  for (char byte = 0; line.size() < kLongestLine; line += byte) {
    const ssize_t count = recv(socket.number(), &byte, 1, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Heard::kPart;
    if (count <= 0) break;
    if (byte == '\n') return line.starts_with(kGreeting) ? Heard::kLine : Heard::kNonsense;
  }
  return Heard::kNonsense;
}

class Reception {
 public:
  explicit Reception(const Meeting& meeting) : meeting_(meeting), greeting_(greeting(meeting)) {
    for (Rank rank = 1; rank < meeting.launch.ranks; ++rank) absent_.insert(rank);
    allow_descriptors(meeting.launch.ranks + static_cast<int>(kMostStrangers));
    meeting.launch.meeting.endpoint ? listen_at(*meeting.launch.meeting.endpoint) : post_notice();
  }
  ~Reception() {
    if (!notice_.empty()) unlink(notice_.c_str());
  }

  bool is_complete() const { return absent_.empty(); }

  void receive(const std::function<void(Rank, Descriptor)>& admit) {
    std::vector<pollfd> watched = {{listener_.number(), POLLIN, 0}};
    for (const Caller& caller : callers_) watched.push_back({caller.socket.number(), POLLIN, 0});
    poll(watched.data(), watched.size(), 50);
    if (Descriptor socket = accept_from(listener_)) callers_.push_back({std::move(socket)});
    callers_.remove_if([&](Caller& caller) {
      const Heard heard = hear(caller.socket, caller.line);
      if (heard == Heard::kLine) answer(caller, admit);
      return heard != Heard::kPart;
    });
    if (callers_.size() > kMostStrangers) callers_.pop_front();
  }

  RunError give_up() const {
    return RunError("{} {} never came to meet rank 0 {} in {}{}", absent_.size() == 1 ? "rank" : "ranks",
                    format_ranges({absent_.begin(), absent_.end()}), place_of(meeting_), seconds_of(meeting_),
                    last_refusal_.empty() ? "" : "; one process was turned away, because " + last_refusal_);
  }

 private:
  struct Caller {
    Descriptor socket;
    std::string line;
  };

  // A host's own name often resolves to loopback on that host alone, so a name stands for every interface.
  void listen_at(const Endpoint& endpoint) {
    const bool exact = is_numeric_address(endpoint.host) || is_loopback(endpoint.host);
    try {
      listener_ = listen_on({exact ? endpoint.host : "", endpoint.port});
    } catch (const RunError& error) {
      throw RunError("rank 0 {}; choose another meeting point with --meet", error.what());
    }
  }

  void post_notice() {
    const bool one_host = meeting_.launch.one_host;
    listener_ = listen_on({one_host ? "127.0.0.1" : ""});
    std::string text;
    for (const std::string& host : one_host ? std::vector<std::string>{"127.0.0.1"} : interface_addresses()) {
      text += name_of(Endpoint{host, own_end(listener_).port}) + "\n";
    }
    write_file(notice_path(meeting_), text);
    notice_ = notice_path(meeting_);
  }

  std::string objection(const std::vector<std::string_view>& theirs) const {
    const std::vector<std::string_view> ours = split(greeting_, ' ');
    if (theirs.size() > 1 && theirs[1] != ours[1]) {
      return fmt::format("it is version {}, and rank 0 is version {}", theirs[1].substr(0, 40), ours[1]);
    }
    if (theirs.size() != ours.size()) return "its greeting is malformed";
    if (theirs[2] != ours[2]) return "it belongs to another launch than rank 0";
    if (theirs[3] != ours[3]) return "it has another job than rank 0: the command, its job file or its keys differ";
    if (theirs[4] != ours[4]) return fmt::format("it expects {} ranks, and rank 0 expects {}", theirs[4], ours[4]);
    const std::int64_t rank = parse_integer(theirs[5]).value_or(-1);
    if (rank < 0 || rank >= meeting_.launch.ranks) return "its rank is out of range";
    return absent_.contains(static_cast<Rank>(rank)) ? "" : fmt::format("rank {} is here already", rank);
  }

  void answer(Caller& caller, const std::function<void(Rank, Descriptor)>& admit) {
    const std::vector<std::string_view> words = split(caller.line, ' ');
    if (const std::string why = objection(words); !why.empty()) {
      last_refusal_ = printable(why);
      return say(caller.socket, std::string(kRefusal) + last_refusal_);
    }
    const auto rank = static_cast<Rank>(parse_integer(words.back()).value_or(0));
    absent_.erase(rank);
    say(caller.socket, kWelcome);
    admit(rank, std::move(caller.socket));
  }

  const Meeting& meeting_;
  const std::string greeting_;
  Descriptor listener_;
  std::string notice_;
  std::set<Rank> absent_;
  std::list<Caller> callers_;
  std::string last_refusal_;
};

// The notice is read anew at each try, since one that a killed run left is about to be replaced.
std::vector<Endpoint> places_to_try(const Meeting& meeting) {
  if (meeting.launch.meeting.endpoint) return {*meeting.launch.meeting.endpoint};
  std::string text;
  try {
    text = read_file(notice_path(meeting));
  } catch (const InputError&) {
    return {};
  }
  std::vector<Endpoint> places;
  for (const std::string_view line : split(text, '\n')) {
    if (const auto endpoint = parse_endpoint(line)) places.push_back(*endpoint);
  }
  return places;
}

Descriptor knock(const Meeting& meeting, const Endpoint& place, Clock::time_point deadline) {
  Descriptor socket = connect_to(place, std::min<Clock::duration>(meeting.patience / 4, 3s));
  say(socket, greeting(meeting));
  std::string line;
  Heard heard = Heard::kPart;
  while (heard == Heard::kPart && Clock::now() < deadline) {
    if (wait_readable(socket, 100ms)) heard = hear(socket, line);
  }
  if (heard == Heard::kLine && line == kWelcome) return socket;
  if (heard == Heard::kLine && line.starts_with(kRefusal)) {
    throw InputError("rank {} was turned away at {}, because {}", meeting.launch.rank, name_of(place),
                     line.substr(kRefusal.size()));
  }
  throw RunError("what listens at {} does not answer as rank 0 would", name_of(place));
}

}  // namespace

void host_meeting(const Meeting& meeting, const std::function<void(Rank, Descriptor)>& admit,
                  const std::function<void()>& check) {
  Reception reception(meeting);
  for (const Clock::time_point deadline = Clock::now() + meeting.patience; !reception.is_complete();) {
    if (Clock::now() > deadline) throw reception.give_up();
    check();
    reception.receive(admit);
  }
}

Descriptor attend_meeting(const Meeting& meeting) {
  const Clock::time_point deadline = Clock::now() + meeting.patience;
  std::string trouble = "it left no notice there";
  for (Clock::duration pause = 10ms; Clock::now() < deadline; pause = std::min<Clock::duration>(pause * 3 / 2, 200ms)) {
    for (const Endpoint& place : places_to_try(meeting)) {
      try {
        if (Clock::now() < deadline) return knock(meeting, place, deadline);
      } catch (const RunError& error) {
        trouble = error.what();
      }
    }
    std::this_thread::sleep_for(pause);
  }
  throw RunError(
      "rank {} could not meet rank 0 {} in {} ({}). If rank 0 is running, give all ranks --meet HOST:PORT or --meet "
      "SHARED_FOLDER",
      meeting.launch.rank, place_of(meeting), seconds_of(meeting), trouble);
}

}  // namespace meshwright
