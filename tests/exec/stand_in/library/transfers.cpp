#include "tests/exec/stand_in/library/transfers.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "model/mesh/numeric.h"
#include "tests/exec/stand_in/library/gpu.h"
#include "tests/exec/stand_in/library/memory.h"

namespace stand_in {
namespace {

using meshwright::DType;
using meshwright::Reduction;
using Bytes = std::span<char>;

DType dtype_of(ncclDataType_t type) {
  static const std::map<ncclDataType_t, DType> kTypes{{ncclInt8, DType::kInt8},       {ncclUint8, DType::kUInt8},
                                                      {ncclInt32, DType::kInt32},     {ncclInt64, DType::kInt64},
                                                      {ncclFloat16, DType::kFloat16}, {ncclFloat32, DType::kFloat32},
                                                      {ncclFloat64, DType::kFloat64}, {ncclBfloat16, DType::kBFloat16}};
  return kTypes.at(type);
}

bool is_collective(const Call& call) { return call.kind != Kind::kSend && call.kind != Kind::kReceive; }
std::size_t part_bytes(const Call& call) { return call.count * size_of(dtype_of(call.type)); }

Bytes source(const Team& team, const Call& call) {
  if (call.kind == Kind::kReceive || (call.kind == Kind::kBroadcast && call.peer != team.rank)) return {};
  const int parts = call.kind == Kind::kReduceScatter ? team.size : 1;
  return {static_cast<char*>(const_cast<void*>(call.from)), part_bytes(call) * parts};
}

Bytes target(const Team& team, const Call& call) {
  if (call.kind == Kind::kSend || (call.kind == Kind::kReduce && call.peer != team.rank)) return {};
  return {static_cast<char*>(call.to), part_bytes(call) * (call.kind == Kind::kAllGather ? team.size : 1)};
}

bool overlap(Bytes left, Bytes right) {
  return !left.empty() && !right.empty() && left.data() < right.data() + right.size() &&
         right.data() < left.data() + left.size();
}

bool in_place(const Team& team, const Call& call) {
  const auto own = static_cast<std::ptrdiff_t>(part_bytes(call) * team.rank);
  const std::ptrdiff_t shift = static_cast<const char*>(call.to) - static_cast<const char*>(call.from);
  return shift == (call.kind == Kind::kReduceScatter ? own : call.kind == Kind::kAllGather ? -own : 0);
}

/// What both sides of a message must agree on.
struct Label {
  std::int64_t kind, type, reduction, root, count;

  explicit Label(const Call& call)
      : kind(static_cast<int>(is_collective(call) ? call.kind : Kind::kSend)),
        type(call.type),
        reduction(call.reduction),
        root(is_collective(call) ? call.peer : 0),
        count(static_cast<std::int64_t>(call.count)) {}
  bool operator==(const Label&) const = default;

  std::string text() const {
    constexpr const char* kNames[] = {"all-reduce", "reduce",    "reduce-scatter",
                                      "all-gather", "broadcast", "send/receive"};
    return fmt::format("{} of {} (type {}, reduction {}, root {})", kNames[kind], count, type, reduction, root);
  }
};

/// A receiver first writes its label, which the sender checks. The data then comes back on the same socket.
class Messages {
 public:
  explicit Messages(const Team& team) : team_(team) {}

  void send(int peer, const Call& call, Bytes data) { add(peer, {Label(call), Label(call), data, peer, true}); }
  void receive(int peer, const Call& call, Bytes data) { add(peer, {Label(call), Label(call), data, peer, false}); }

  void finish() {
    deliver_to_self();
    while (!team_.aborted) {
      std::vector<pollfd> awaited;
      for (auto& [socket, queue] : queues_) {
        while (!queue.empty() && advance(*socket, queue.front(), awaited)) queue.pop_front();
      }
      if (awaited.empty()) return;
      Gpu::current().pause(awaited);
    }
  }

 private:
  struct Message {
    Label mine, on_wire;
    Bytes data;
    int peer;
    bool sends;
    std::size_t label_done = 0, data_done = 0;
  };

  void add(int peer, const Message& message) {
    if (peer == team_.rank) return (message.sends ? to_self_ : from_self_).push_back(message);
    queues_[&(message.sends ? team_.links.out : team_.links.in)[peer]].push_back(message);
  }

  void require_agreed(const Label& mine, const Label& theirs, int peer) const {
    if (mine == theirs) return;
    require(false, "rank {} issued {}, where rank {} issued {}", team_.rank, mine.text(), peer, theirs.text());
  }

  void deliver_to_self() const {
    require(to_self_.size() == from_self_.size(), "a send to oneself needs its receive in the same group");
    for (std::size_t i = 0; i < to_self_.size(); ++i) {
      require_agreed(to_self_[i].mine, from_self_[i].mine, team_.rank);
      std::copy(to_self_[i].data.begin(), to_self_[i].data.end(), from_self_[i].data.begin());
    }
  }

  bool advance(const Socket& socket, Message& message, std::vector<pollfd>& awaited) const {
    const auto move = [&](bool writes, Bytes bytes, std::size_t& done) {
      if (done < bytes.size()) done += socket.move_some(writes, bytes.data() + done, bytes.size() - done);
      if (done < bytes.size()) awaited.push_back({socket.number(), static_cast<short>(writes ? POLLOUT : POLLIN), 0});
      return done == bytes.size();
    };
    if (!move(!message.sends, {reinterpret_cast<char*>(&message.on_wire), sizeof(Label)}, message.label_done))
      return false;
    require_agreed(message.mine, message.on_wire, message.peer);
    return move(message.sends, message.data, message.data_done);
  }

  const Team& team_;
  std::map<const Socket*, std::deque<Message>> queues_;
  std::vector<Message> to_self_, from_self_;
};

// As in NCCL, an average of floats scales each term, and one of integers divides the sum.
void reduce(const Call& call, const char* terms, int members) {
  constexpr Reduction kReductions[] = {Reduction::kSum, Reduction::kProd, Reduction::kMax, Reduction::kMin,
                                       Reduction::kSum};
  meshwright::visit_dtype(dtype_of(call.type), [&]<class T>(T) {
    const bool scales_terms = call.reduction == ncclAvg && !std::is_integral_v<T>;
    const bool scales_sum = call.reduction == ncclAvg && std::is_integral_v<T>;
    for (std::size_t i = 0; i < call.count; ++i) {
      T total{};
      for (int member = 0; member < members; ++member) {
        T term = reinterpret_cast<const T*>(terms)[member * call.count + i];
        if (scales_terms)
          term = meshwright::scale(term, meshwright::convert<double>(meshwright::convert<T>(1.0 / members)), 1);
        total = member == 0 ? term : meshwright::combine(kReductions[call.reduction], total, term);
      }
      static_cast<T*>(call.to)[i] = scales_sum ? meshwright::scale(total, 1, members) : total;
    }
  });
}

// Every member hears from every other, if only to compare labels.
void run_collective(const Team& team, const Call& call) {
  const std::size_t part = part_bytes(call);
  const auto flows = [&](int from, int to) {
    return call.kind == Kind::kBroadcast ? from == call.peer : call.kind != Kind::kReduce || to == call.peer;
  };
  std::vector<char> landed(part * team.size);
  Messages messages(team);
  for (int peer = 0; peer < team.size; ++peer) {
    const std::size_t offset = call.kind == Kind::kReduceScatter ? peer * part : 0;
    messages.send(peer, call, flows(team.rank, peer) ? source(team, call).subspan(offset, part) : Bytes{});
    messages.receive(peer, call, Bytes(landed).subspan(peer * part, flows(peer, team.rank) ? part : 0));
  }
  messages.finish();
  const Bytes result = target(team, call);
  if (result.empty()) return;
  if (call.kind != Kind::kAllGather && call.kind != Kind::kBroadcast) return reduce(call, landed.data(), team.size);
  std::memcpy(result.data(), landed.data() + call.peer * part, result.size());
}

}  // namespace

void require_sound(const Team& team, std::span<const Call> calls) {
  for (const Call& call : calls) {
    require(call.peer >= 0 && call.peer < team.size, "rank {} is not in a communicator of {}", call.peer, team.size);
    const Bytes written = target(team, call);
    for (const Bytes buffer : {source(team, call), written}) {
      if (!buffer.empty()) require_reachable(buffer.data(), buffer.size(), size_of(dtype_of(call.type)), "a buffer");
    }
    require(!overlap(source(team, call), written) || in_place(team, call), "buffers overlap, but not as in place");
    for (const Call& other : calls) {
      require(&other == &call || !(overlap(written, source(team, other)) || overlap(written, target(team, other))),
              "one call of a group writes what another uses");
    }
  }
}

void connect_new_peers(Team& team, std::span<const Call> calls) {
  char token = 0;
  std::vector<Call> handshakes;
  for (const Call& call : calls) {
    if (is_collective(call) || call.peer == team.rank || !team.connected.emplace(call.kind, call.peer).second) continue;
    handshakes.push_back({call.kind, &token, &token, 1, ncclUint8, ncclSum, call.peer});
  }
  run_calls(team, handshakes);
  run_calls(team, handshakes);
}

void run_calls(const Team& team, std::span<const Call> calls) {
  Messages messages(team);
  for (const Call& call : calls) {
    if (call.kind == Kind::kSend) messages.send(call.peer, call, source(team, call));
    if (call.kind == Kind::kReceive) messages.receive(call.peer, call, target(team, call));
    if (is_collective(call) && call.count > 0) run_collective(team, call);
  }
  messages.finish();
}

}  // namespace stand_in
