#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::exchange {

/// The words between the brackets of a test: comparisons, -z, -n, `!`, and, or. Nothing if they do not settle it.
std::optional<bool> evaluate_test(const std::vector<std::string>& words);

/// Which commands of a script run, as it is read from top to bottom.
class Branches {
 public:
  bool runs() const { return !skipped_ && (blocks_.empty() || (blocks_.back().reached && blocks_.back().live)); }
  bool in_condition() const { return !blocks_.empty() && blocks_.back().testing; }
  bool awaits_pattern() const { return in_condition() && blocks_.back().subject; }

  /// False if the word is not one of if, elif, then, else, fi, esac, `!` and the braces.
  bool keyword(std::string_view word);
  /// A block in braces that does not run here: a function's body.
  void open_unreached() { blocks_.push_back({.reached = false}); }
  std::size_t depth() const { return blocks_.size(); }
  void open_case(const std::string& subject);
  void match(const std::vector<std::string>& patterns);
  void end_arm();

  /// Returns the command's status. One that is not known counts as false.
  bool finish_command(std::optional<bool> succeeded);
  /// After && or ||.
  void continue_if(bool status) { skipped_ = status_ != status; }
  void end_list();

  /// A doubt about a branch becomes an assumption only once the branch is seen to set something.
  void doubt(std::string text);
  void sets_something();
  const std::vector<std::string>& assumptions() const { return assumptions_; }

 private:
  struct Block {
    bool reached = true, testing = false, live = true, taken = false;
    std::optional<std::string> subject;  // of a case
  };
  struct Doubt {
    std::string text;
    std::size_t depth = 0;
  };

  void open(bool testing);
  void enter_arm_if(bool holds);

  std::vector<Block> blocks_;
  std::vector<Doubt> doubts_;
  std::vector<std::string> assumptions_;
  bool status_ = true, skipped_ = false, negated_ = false;
};

}  // namespace meshwright::exchange
