#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "model/pipeline/schedule.h"
#include "model/plan/plan.h"

/// Adds a schedule's transfers, in an order that cannot deadlock even if every send blocks.
namespace meshwright {

/// A tensor that one stage's forward makes and a later stage's takes, once for each microbatch.
struct StageEdge {
  std::int32_t from = 0;
  std::int32_t to = 0;
  /// Its gradient goes back, from one input-gradient action to the other.
  bool gradient = true;
};
/// Edge s joins stage s to stage s + 1. Append the edges of global outputs to these.
std::vector<StageEdge> chain_edges(std::int32_t stages);

/// One crossing of an edge between two ranks. An edge within a rank has no messages.
struct Message {
  std::int32_t edge = 0;
  std::int32_t microbatch = 0;
  bool gradient = false;
  /// The action at this rank's end, as an index into its row, and the pipeline rank at the other end.
  std::int32_t action = 0;
  std::int32_t peer = 0;
  bool sending = false;
};

enum class TransferMode : std::uint8_t {
  kOverlapped,  // each direction of each pair of ranks has its own communicator and stream; receives are posted ahead
  kBlocking,    // the sends and receives between two actions are one exchange on the compute stream, as in Megatron-LM
};

/// One rank's host order: gaps[i] comes before action i of its row, and the last gap after them all.
struct RankOrder {
  std::vector<std::vector<Message>> gaps;
  /// Empty, or for each action whether it runs together with the next. The gap between those is empty.
  std::vector<bool> paired;
};

/// `times` need only be roughly right: any values give a safe order. For `in_pairs`, see pairing.h.
std::vector<RankOrder> lower_schedule(const Schedule& schedule, const std::vector<StageEdge>& edges, TransferMode mode,
                                      const ActionTimes& times = {}, bool in_pairs = false);

/// What a planner supplies for one rank.
struct StageWork {
  struct Payload {
    Address at;
    std::int64_t bytes = 0;
  };

  /// Appends the action's ops, which must wait for `arrivals`, and returns the op that its sends must wait for.
  std::function<OpIndex(const Action& action, const std::vector<OpIndex>& arrivals)> compute;
  /// Where a message is sent from or received into. A receive is asked for before its action is computed.
  std::function<Payload(const Message& message)> payload;
  /// See Exchange::delay_s.
  std::optional<double> delay_s;
  /// As `compute`, for a forward and a backward pass that run together.
  std::function<OpIndex(const Action& forward, const Action& backward, const std::vector<OpIndex>& arrivals)>
      compute_pair;
};

/// Turns host orders into ops, and adds the groups that they need to the plan, named pp.
class PipelineEmitter {
 public:
  /// Each of `lines` is one pipeline's ranks, in order. Transfers take the streams from `first_stream` up.
  PipelineEmitter(Plan& plan, std::vector<std::vector<Rank>> lines, TransferMode mode, StreamId first_stream);

  /// Appends one pipeline rank's row and transfers to `ops`, the list that `work.compute` appends to.
  void emit(const std::vector<Action>& row, std::int32_t rank, const RankOrder& order, const StageWork& work,
            std::vector<Op>& ops);

 private:
  GroupId group_between(std::int32_t from, std::int32_t to);

  Plan* plan_;
  std::vector<std::vector<Rank>> lines_;
  TransferMode mode_;
  StreamId first_stream_;
  std::map<std::pair<std::int32_t, std::int32_t>, GroupId> groups_;
};

}  // namespace meshwright
