#include "model/frameworks/shell/branches.h"

#include <algorithm>
#include <span>
#include <utility>

#include "model/base/text.h"

namespace meshwright::exchange {
namespace {

std::optional<bool> compare(const std::string& left, const std::string& sign, const std::string& right) {
  if (sign == "=" || sign == "==" || sign == "!=") return glob_matches(right, left) != (sign == "!=");
  const std::optional<std::int64_t> a = parse_integer(left), b = parse_integer(right);
  if (!a || !b) return std::nullopt;
  for (const auto& [name, holds] :
       {std::pair{"-eq", a == b}, {"-ne", a != b}, {"-lt", a < b}, {"-le", a <= b}, {"-gt", a > b}, {"-ge", a >= b}}) {
    if (sign == name) return holds;
  }
  return std::nullopt;
}

std::optional<bool> evaluate_one(std::span<const std::string> words) {
  const bool negated = words.size() > 1 && words.front() == "!";
  words = words.subspan(negated ? 1 : 0);
  if (std::any_of(words.begin(), words.end(), [](const auto& word) { return word.find('$') != std::string::npos; }))
    return std::nullopt;
  std::optional<bool> holds;
  if (words.size() == 1) holds = !words[0].empty();
  if (words.size() == 2 && (words[0] == "-z" || words[0] == "-n")) holds = words[1].empty() == (words[0] == "-z");
  if (words.size() == 3) holds = compare(words[0], words[1], words[2]);
  return holds ? std::optional(*holds != negated) : std::nullopt;
}

}  // namespace

std::optional<bool> evaluate_test(const std::vector<std::string>& words) {
  if (std::count(words.begin(), words.end(), "(") > 0) return std::nullopt;
  const auto is_or = [](const std::string& word) { return word == "||" || word == "-o"; };
  const auto joins = [&](const std::string& word) { return is_or(word) || word == "&&" || word == "-a"; };
  std::optional<bool> any = false, all = true;
  for (auto start = words.begin();;) {
    const auto end = std::find_if(start, words.end(), joins);
    if (const std::optional<bool> one = evaluate_one({start, end}); all != false && one != true) all = one;
    if (end == words.end() || is_or(*end)) {
      if (all == true) return true;
      if (!std::exchange(all, true)) any.reset();
    }
    if (end == words.end()) return any;
    start = end + 1;
  }
}

void Branches::open(bool testing) {
  blocks_.push_back({.reached = runs(), .testing = testing});
  skipped_ = false;
}

void Branches::enter_arm_if(bool holds) {
  Block& block = blocks_.back();
  block.live = holds && !block.taken;
  block.taken |= block.live;
  block.testing = false;
}

bool Branches::keyword(std::string_view word) {
  if (word == "!") {
    negated_ = true;
  } else if (word == "if" || word == "{") {
    open(word == "if");
  } else if (word == "then" || word == "else") {
    skipped_ = false;
    if (!blocks_.empty()) enter_arm_if(word == "else" || status_);
  } else if (word == "elif") {
    end_arm();
  } else if (word == "fi" || word == "esac" || word == "}") {
    if (!blocks_.empty()) blocks_.pop_back();
  } else {
    return false;
  }
  return true;
}

void Branches::open_case(const std::string& subject) {
  open(true);
  blocks_.back().subject = subject;
}

void Branches::match(const std::vector<std::string>& patterns) {
  const std::string subject = blocks_.back().subject.value_or("");
  enter_arm_if(std::any_of(patterns.begin(), patterns.end(),
                           [&](const std::string& pattern) { return glob_matches(pattern, subject); }));
}

void Branches::end_arm() {
  skipped_ = false;
  if (blocks_.empty()) return;
  blocks_.back().live = !blocks_.back().taken;
  blocks_.back().testing = true;
}

bool Branches::finish_command(std::optional<bool> succeeded) {
  const bool negated = std::exchange(negated_, false);
  if (runs()) status_ = succeeded && *succeeded != negated;
  return status_;
}

void Branches::end_list() {
  skipped_ = false;
  while (!doubts_.empty() && doubts_.back().depth > blocks_.size()) doubts_.pop_back();
}

void Branches::doubt(std::string text) {
  if (runs()) doubts_.push_back({std::move(text), blocks_.size() + (in_condition() ? 0 : 1)});
}

void Branches::sets_something() {
  for (Doubt& doubt : std::exchange(doubts_, {})) assumptions_.push_back(std::move(doubt.text));
}

}  // namespace meshwright::exchange
