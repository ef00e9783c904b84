#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "model/checkpoint/formats/pickle.h"
#include "model/checkpoint/formats/zip.h"

namespace meshwright {

/// What one `torch.save` wrote, in a range of a checkpoint's file. Its errors are Malformed.
class TorchArchive {
 public:
  using Object = Pickle::Object;
  using Visit = std::function<void(const std::string& name, const Object& value)>;

  TorchArchive(FileWindow& window, Interval range, Checkpoint& checkpoint, std::int32_t file);

  Object root() const { return pickle_->root(); }
  /// Where a plain tensor's elements lie, as one chunk. Its storage's checksum joins the file's.
  StoredTensor tensor(const Object& value, const std::string& name) const;
  /// Visits what nested dicts and lists hold, under names joined by dots. A list of plain values is one value.
  void for_each_leaf(const Object& value, const std::string& name, const Visit& visit) const;
  void require_intact_pickle() const;

 private:
  void read_legacy(Interval range);
  void walk(const Object& value, const std::string& name, const Visit& visit, int depth, std::int64_t& work) const;

  FileWindow* window_;
  Checkpoint* checkpoint_;
  std::int32_t file_;
  std::optional<ZipArchive> zip_;
  std::optional<Pickle> pickle_;
  std::map<std::string, Interval, std::less<>> legacy_storages_;
};

/// Whether the value is a tensor, of whatever subclass.
bool is_pickled_tensor(const Pickle::Object& value);
/// A number, a text or a list of numbers as Python prints it. Nothing for anything else.
std::optional<std::string> plain_text_of(const Pickle::Object& value);

/// Adds a file that is one archive, and runs `read` on it. What is wrong with it becomes its fault.
std::int32_t add_torch_file(Checkpoint& checkpoint, Folder& folder, const std::string& name,
                            const std::function<void(const TorchArchive&)>& read);

/// Keeps the settings of an optimiser's `param_groups`, such as its learning rate, among the checkpoint's notes.
void note_param_groups(Checkpoint& checkpoint, const Pickle::Object& groups);

}  // namespace meshwright
