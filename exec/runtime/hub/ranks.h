#pragma once

#include <memory>
#include <string>
#include <vector>

#include "exec/launch/cores.h"
#include "exec/launch/hub.h"
#include "exec/launch/launcher.h"
#include "exec/runtime/session.h"

namespace meshwright {

/// The processes behind a session, and where each is.
class Session::Ranks {
 public:
  explicit Ranks(SessionOptions session_options);
  ~Ranks();

  /// A hub with at least this many ranks. Throws InputError if there cannot be so many.
  Hub& hub_for(Rank count);
  /// For each of the first ranks: its address, its place among those of them on its host, and how many share its cores.
  Value seats(Rank count) const;
  /// Closes the ranks' back end, unless the next plan can go on with it.
  void prepare_for(const std::string& backend, Rank count);
  /// Frees what the last plan held.
  void release(Rank count);

  const SessionOptions options;
  std::string launcher;
  std::vector<std::string> hosts;
  /// In any plan so far. NCCL keeps the settings for that as long as a process lives.
  bool have_shared_devices = false;

 private:
  void meet(const Launch& launch);
  void introduce();

  std::unique_ptr<Hub> hub_;
  std::vector<std::string> addresses_;
  std::vector<Cores> cores_;
  std::optional<std::pair<std::string, Rank>> open_backend_;
};

}  // namespace meshwright
