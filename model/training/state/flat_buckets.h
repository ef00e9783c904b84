#pragma once

#include <map>

#include "model/training/state/behaviour.h"
#include "model/training/state/sharding.h"

/// ZeRO on flat buckets, with no copies in between. Behaviours that differ from it in a few ops derive from these.
namespace meshwright::training {

class FlatStep : public StepHooks {
 public:
  explicit FlatStep(RankState& rank);

  void begin(OpList& list) override;
  bool is_written_out(const StagePass& pass) const override;
  std::unique_ptr<PassHooks> open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) override;
  void end(const ProcessGroup& tied, OpList& list) override;

 protected:
  /// From stage 2 on: adds one microbatch's whole gradient to the ranks' shards.
  virtual OpIndex scatter(const Bucket& bucket, Address whole, OnStream on);
  /// Below stage 3: gives every rank the updated weights.
  virtual OpIndex regather(const Bucket& bucket, OnStream on);
  /// Updates the weights from gradients that have been reduced.
  void update(const ProcessGroup& tied, OpList& list);

  RankState& rank_;
  const StepContext& step_context_;

 private:
  friend class FlatPass;

  void gather_past(std::int32_t layer, OpList& list);

  /// By bucket: the gather of its updated weights that no layer has waited for yet, and the layers whose last gradient
  /// is still to come.
  std::vector<OpIndex> gathers_;
  std::vector<std::int32_t> unfinished_;
  OpIndex last_reduction_ = kNone;
  bool gathers_early_ = false, reduces_early_ = false;
};

class FlatPass : public PassHooks {
 public:
  FlatPass(FlatStep& step, const StagePass& pass, std::vector<Visit>& visits, OpList& list)
      : rank_(step.rank_), step_context_(step.step_context_), pass_(pass), visits_(visits), list_(list), step_(step) {}

  void before(std::size_t visit) override;
  void after(std::size_t visit, OpIndex done) override;
  void end() override;

 protected:
  /// The two halves of `before`.
  void place_weights(std::size_t visit);
  void place_gradients(Visit& visit);

  RankState& rank_;
  const StepContext& step_context_;
  const StagePass& pass_;
  std::vector<Visit>& visits_;
  OpList& list_;

 private:
  void fetch(Visit& visit);
  void scatter(const Visit& visit, OpIndex computed);
  void release_scattered();
  void reduce_finished(std::int32_t layer);
  void hold_gradients(std::int32_t layer);

  FlatStep& step_;
  std::size_t fetched_ = 0;
  std::map<std::int32_t, Address> held_gradients_;  // by piece
  OpIndex scattered_ = kNone;
  std::vector<BufferId> in_flight_;
};

}  // namespace meshwright::training
