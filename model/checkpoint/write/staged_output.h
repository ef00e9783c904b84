#pragma once

#include <cstdint>
#include <string>

namespace meshwright {

/// A file or folder that is written under a temporary name beside its own, and then appears whole or not at all.
/// Unless it is committed it is removed, and what a killed process left is removed by the next to write there.
class StagedOutput {
 public:
  enum class Kind : std::uint8_t { kFile, kFolder };

  /// Throws InputError if another process is writing the path, or if it exists, unless that is as an empty folder or
  /// `overwrite` is set. A folder is overwritten only if it holds a checkpoint and nothing else, and keeps
  /// the companion files that the new one lacks.
  StagedOutput(const std::string& path, Kind kind, bool overwrite);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  ~StagedOutput();

  /// Where to write. The caller syncs the files that it writes.
  const std::string& staging_path() const { return staging_path_; }
  void commit();

  static std::string staging_path_for(const std::string& path);

 private:
  void require_replaceable() const;

  std::string path_;
  std::string staging_path_;
  Kind kind_;
  bool overwrite_;
  int lock_ = -1;
  bool committed_ = false;
};

}  // namespace meshwright
