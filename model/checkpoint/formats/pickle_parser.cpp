#include <algorithm>

#include "model/base/units.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/formats/common.h"
#include "model/checkpoint/formats/pickle.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostValues = 50'000'000;
constexpr std::size_t kMostNameBytes = 512;
/// Longer text is no name, and is left in the file.
constexpr std::int64_t kMostTextBytes = 4096;

}  // namespace

class Pickle::Parser {
 public:
  Parser(Pickle& pickle, FileWindow& file, Interval range)
      : nodes_(pickle.nodes_), texts_(pickle.texts_), file_(file), at_(range.start), end_(range.end()) {}

  std::int32_t run() {
    if (take<PickleOp>() != PickleOp::kProto || take<std::uint8_t>() > 5)
      throw Malformed("is not a pickle of protocol 2 to 5");
    for (auto op = take<PickleOp>(); op != PickleOp::kStop; op = take<PickleOp>()) {
      if (!scalar(op) && !container(op) && !object(op) && !bookkeeping(op)) {
        throw Malformed("its pickle has the unknown opcode {:#04x} at byte {}", static_cast<int>(op), at_ - 1);
      }
    }
    return pop();
  }

  std::int64_t position() const { return at_; }

 private:
  bool scalar(PickleOp op) {
    switch (op) {
      case PickleOp::kNone:
        return push(0);
      case PickleOp::kNewTrue:
        return add({Kind::kInteger, 0, 1});
      case PickleOp::kNewFalse:
        return add({Kind::kInteger, 0, 0});
      case PickleOp::kBinInt1:
        return add({Kind::kInteger, 0, take<std::uint8_t>()});
      case PickleOp::kBinInt2:
        return add({Kind::kInteger, 0, take<std::uint16_t>()});
      case PickleOp::kBinInt:
        return add({Kind::kInteger, 0, take<std::int32_t>()});
      case PickleOp::kLong1:
        return add_long(take_bytes(take<std::uint8_t>()));
      case PickleOp::kBinFloat:
        return add({Kind::kReal, 0, static_cast<std::int64_t>(__builtin_bswap64(take<std::uint64_t>()))});
      case PickleOp::kShortBinUnicode:
        return add_text(take<std::uint8_t>());
      case PickleOp::kBinUnicode:
        return add_text(take<std::uint32_t>());
      case PickleOp::kBinUnicode8:
        return add_text(take<std::int64_t>());
      case PickleOp::kShortBinBytes:
        return add_bytes(take<std::uint8_t>());
      case PickleOp::kBinBytes:
        return add_bytes(take<std::uint32_t>());
      case PickleOp::kBinBytes8:
      case PickleOp::kByteArray8:
        return add_bytes(take<std::int64_t>());
      default:
        return false;
    }
  }

  bool container(PickleOp op) {
    switch (op) {
      case PickleOp::kEmptyTuple:
      case PickleOp::kEmptyList:
      case PickleOp::kEmptySet:
        return add({Kind::kSequence});
      case PickleOp::kTuple1:
        return add({.kind = Kind::kSequence, .items = pop(1)});
      case PickleOp::kTuple2:
        return add({.kind = Kind::kSequence, .items = pop(2)});
      case PickleOp::kTuple3:
        return add({.kind = Kind::kSequence, .items = pop(3)});
      case PickleOp::kTuple:
      case PickleOp::kFrozenSet:
        return add({.kind = Kind::kSequence, .items = pop_to_mark()});
      case PickleOp::kEmptyDict:
        return add({Kind::kDict});
      case PickleOp::kAppend:
        return extend(Kind::kSequence, pop(1));
      case PickleOp::kAppends:
      case PickleOp::kAddItems:
        return extend(Kind::kSequence, pop_to_mark());
      case PickleOp::kSetItem:
        return extend(Kind::kDict, pop(2));
      case PickleOp::kSetItems:
        return extend(Kind::kDict, pop_to_mark());
      default:
        return false;
    }
  }

  bool object(PickleOp op) {
    switch (op) {
      case PickleOp::kGlobal: {
        const std::string module = take_line();
        return add_string(Kind::kGlobal, module + "." + take_line());
      }
      case PickleOp::kStackGlobal: {
        const std::string name = pop_name();
        return add_string(Kind::kGlobal, pop_name() + "." + name);
      }
      case PickleOp::kNewObjEx:
        return add_call(pop(3));
      case PickleOp::kReduce:
      case PickleOp::kNewObj:
        return add_call(pop(2));
      case PickleOp::kBuild: {
        const std::int32_t state = pop();
        require(nodes_[top()].kind == Kind::kCall);
        nodes_[top()].state = state;
        return true;
      }
      case PickleOp::kBinPersId:
        return add({Kind::kPersistentId, 0, pop()});
      default:
        return false;
    }
  }

  bool bookkeeping(PickleOp op) {
    switch (op) {
      case PickleOp::kFrame:
        skip(8);
        return true;
      case PickleOp::kMark:
        require_room(marks_.size());
        marks_.push_back(stack_.size());
        return true;
      case PickleOp::kPop:
        pop();
        return true;
      case PickleOp::kPopMark:
        pop_to_mark();
        return true;
      case PickleOp::kMemoize:
        return remember(memo_.size());
      case PickleOp::kBinPut:
        return remember(take<std::uint8_t>());
      case PickleOp::kLongBinPut:
        return remember(take<std::uint32_t>());
      case PickleOp::kBinGet:
        return recall(take<std::uint8_t>());
      case PickleOp::kLongBinGet:
        return recall(take<std::uint32_t>());
      default:
        return false;
    }
  }

  void require(bool sound) const {
    if (!sound) throw Malformed("its pickle is damaged at byte {}", at_ - 1);
  }
  static void require_room(std::size_t used) {
    if (used >= kMostValues)
      throw Malformed("its pickle has more than the limit of {}", format_count(kMostValues, "value"));
  }

  /// Returns where the skipped bytes start.
  std::int64_t skip(std::int64_t bytes) {
    if (bytes < 0 || bytes > end_ - at_) throw Malformed("is truncated: its pickle goes on past byte {}", end_);
    return std::exchange(at_, at_ + bytes);
  }
  std::string_view take_bytes(std::int64_t bytes) { return file_.at(skip(bytes), bytes); }
  template <typename Number>
  Number take() {
    return number_at<Number>(take_bytes(sizeof(Number)), 0);
  }
  std::string take_line() {
    std::string line;
    for (char letter = take<char>(); letter != '\n'; letter = take<char>()) {
      require(line.size() < kMostNameBytes);
      line += letter;
    }
    return line;
  }

  std::size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }
  std::int32_t top() const {
    require(stack_.size() > floor());
    return stack_.back();
  }
  std::int32_t pop() {
    const std::int32_t node = top();
    stack_.pop_back();
    return node;
  }
  std::vector<std::int32_t> pop(std::size_t count) {
    require(stack_.size() - floor() >= count);
    std::vector<std::int32_t> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<std::int32_t> pop_to_mark() {
    require(!marks_.empty());
    std::vector<std::int32_t> items = pop(stack_.size() - floor());
    marks_.pop_back();
    return items;
  }
  std::string pop_name() {
    const Node& node = nodes_[pop()];
    require(node.kind == Kind::kText && node.second <= static_cast<std::int64_t>(kMostNameBytes));
    return texts_.substr(node.first, node.second);
  }

  bool push(std::int32_t node) {
    require_room(stack_.size());
    stack_.push_back(node);
    return true;
  }
  bool add(Node node) {
    require_room(nodes_.size());
    nodes_.push_back(std::move(node));
    return push(static_cast<std::int32_t>(nodes_.size()) - 1);
  }
  bool add_long(std::string_view digits) {
    if (digits.size() > 8) return add({Kind::kOther});
    std::string extended(digits);
    extended.resize(8, !digits.empty() && (digits.back() & 0x80) != 0 ? '\xff' : '\0');
    return add({Kind::kInteger, 0, number_at<std::int64_t>(extended, 0)});
  }
  bool add_string(Kind kind, std::string_view text) {
    require_room(texts_.size() / 16);
    texts_ += text;
    return add({kind, 0, std::ssize(texts_) - std::ssize(text), std::ssize(text)});
  }
  bool add_text(std::int64_t bytes) {
    return bytes > kMostTextBytes ? add({Kind::kOther, 0, skip(bytes)}) : add_string(Kind::kText, take_bytes(bytes));
  }
  bool add_bytes(std::int64_t bytes) { return add({Kind::kBytes, 0, skip(bytes), bytes}); }
  bool add_call(const std::vector<std::int32_t>& parts) {
    require(nodes_[parts[1]].kind == Kind::kSequence);
    return add({Kind::kCall, 0, parts[0], parts[1]});
  }
  bool extend(Kind kind, const std::vector<std::int32_t>& items) {
    Node& node = nodes_[top()];
    require((node.kind == kind || node.kind == Kind::kCall) && (kind != Kind::kDict || items.size() % 2 == 0));
    node.items.insert(node.items.end(), items.begin(), items.end());
    return true;
  }

  // Python numbers its memo in order; some other writers start from 1.
  bool remember(std::size_t slot) {
    require(slot <= memo_.size() + 1);
    require_room(slot);
    memo_.resize(std::max(memo_.size(), slot + 1));
    memo_[slot] = top();
    return true;
  }
  bool recall(std::size_t slot) {
    require(slot < memo_.size());
    return push(memo_[slot]);
  }

  std::vector<Node>& nodes_;
  std::string& texts_;
  FileWindow& file_;
  std::int64_t at_;
  std::int64_t end_;
  std::vector<std::int32_t> stack_;
  std::vector<std::size_t> marks_;
  std::vector<std::int32_t> memo_;
};

Pickle::Pickle(FileWindow& file, Interval range) : nodes_(1) {
  Parser parser(*this, file, range);
  root_ = parser.run();
  end_ = parser.position();
}

}  // namespace meshwright
