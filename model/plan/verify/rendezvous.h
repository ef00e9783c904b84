#pragma once

#include <vector>

#include "model/plan/verify/flat_plan.h"

namespace meshwright::verification {

/// Is told of every rank's work, in an order in which it can happen.
class Witness {
 public:
  virtual ~Witness() = default;

  virtual void copy(Rank rank, const Copy& copy) = 0;
  virtual void transfer(Rank sender, const Transfer& send, Rank receiver, const Transfer& receive) = 0;
  /// `parts` has each member's op.
  virtual void collective(const std::vector<Rank>& members, const std::vector<const Collective*>& parts) = 0;
};

/// Plays the plan with each rank doing one op at a time in host order and each send blocking until it is received.
/// Throws PlanFault if peers disagree or wait for ever. Without a witness, it plays one rank of each class.
void check_rendezvous(const FlatPlan& flat, Witness* witness);

}  // namespace meshwright::verification
