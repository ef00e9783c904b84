#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gui/app/workspace.h"

class QWidget;

namespace meshwright::gui {

/// A request that takes a few words and answers in text.
struct Task {
  struct Input {
    enum class Type : std::uint8_t {
      kChoice,
      kPath,  // of a file or folder that exists
      kNewPath,
      kLines,
    };
    std::string name;  // its caption too
    Type type = Type::kPath;
    std::string value;
    std::string hint;
    std::vector<std::string> choices;
  };
  /// What was typed, by the input's name.
  struct Given {
    std::map<std::string, std::string> texts;

    /// Throws InputError if it was left empty.
    const std::string& needed(const std::string& name) const;
    std::optional<std::string> optional(const std::string& name) const;
    /// Those that are not blank.
    std::vector<std::string> lines(const std::string& name) const;
  };
  struct Answer {
    std::string text;
    std::string notes;
    std::string file_name = "answer.txt";
    /// If set, the window opens this and the dialog closes.
    std::optional<Opened> opened;
  };

  std::string title;
  std::vector<Input> inputs;
  /// The button that starts it. A task without one runs whenever a choice changes.
  std::string action;
  bool starts_at_once = false;
  /// It runs in the background, so it may use only what it owns.
  std::function<Answer(const Given&, const api::Context&)> work;
};

/// Closing the dialog cancels the work.
void show_task(QWidget* parent, Workspace& workspace, Task task);

}  // namespace meshwright::gui
