#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

class FileWindow;

/// A Python pickle as a graph of plain values. Nothing is imported, called or built: a global stays a name, and a
/// call stays its callee and arguments.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    kNone,
    kInteger,  // and bool
    kReal,
    kOther,  // a huge integer or a long text, which no format needs the value of
    kText,
    kBytes,
    kSequence,  // tuple, list or set
    kDict,
    kGlobal,
    kCall,
    kPersistentId,
  };

  /// One value; the pickle must outlive it. Asking it for what it is not throws Malformed.
  class Object {
   public:
    Kind kind() const { return pickle_->nodes_[index_].kind; }
    bool is_none() const { return kind() == Kind::kNone; }

    /// Also an OrderedDict.
    bool is_dict() const;

    std::int64_t integer() const;
    double real() const;
    std::string_view text() const;
    /// Where the payload of a bytes object lies in the file.
    Interval extent() const;
    /// A sequence's items, or a call's arguments.
    std::size_t size() const;
    Object operator[](std::size_t position) const;
    std::vector<Object> items() const;
    /// Also takes a call on one sequence, as torch.Size is.
    Shape integers() const;
    /// Of a dict, or a call that was filled like one. None has no entries.
    std::vector<std::pair<Object, Object>> entries() const;
    /// A dict's value for a text; None if it has none, or is None.
    Object find(std::string_view key) const;

    /// "module.name" of a global, or of the one that a call calls; else empty.
    std::string_view name() const;
    /// What follows the last dot of that.
    std::string_view short_name() const { return name().substr(name().rfind('.') + 1); }
    /// What BUILD gave an object, or None.
    Object state() const { return {pickle_, pickle_->nodes_[index_].state}; }
    /// None if the object has no such attribute.
    Object attribute(std::string_view key) const { return state().field(key); }
    /// The same, of a state: a dict, or a pair of one and another for the slots.
    Object field(std::string_view key) const;
    /// The value that a persistent id wraps.
    Object id() const;

   private:
    friend class Pickle;
    Object(const Pickle* pickle, std::int32_t index) : pickle_(pickle), index_(index) {}
    void expect(Kind wanted, std::string_view what) const;
    const std::vector<std::int32_t>& children() const;

    const Pickle* pickle_;
    std::int32_t index_;
  };

  /// Parses the pickle that starts the range, seeking past the payloads of bytes objects. Throws Malformed.
  Pickle(FileWindow& file, Interval range);

  Object root() const { return {this, root_}; }
  std::int64_t values() const { return std::ssize(nodes_); }
  /// Where it ends in the file.
  std::int64_t end() const { return end_; }
  /// What each of its persistent ids wraps.
  std::vector<Object> persistent_ids() const;

 private:
  class Parser;

  struct Node {
    Kind kind = Kind::kNone;
    std::int32_t state = 0;
    /// An integer or a float's bits; where text starts in `texts_`, or bytes in the file; or the node of a callee or of
    /// an id.
    std::int64_t first = 0;
    /// The length of text or bytes, or the node of a call's arguments.
    std::int64_t second = 0;
    /// A sequence's items, or keys and values in turn.
    std::vector<std::int32_t> items;
  };

  std::vector<Node> nodes_;  // the first is None
  std::string texts_;
  std::int32_t root_ = 0;
  std::int64_t end_ = 0;
};

/// Empty for None.
NestedPath read_nested_path(const Pickle::Object& steps);

/// The opcodes of protocols 2 to 5, under the names that Python's pickletools documents.
enum class PickleOp : std::uint8_t {
  kMark = 0x28,
  kEmptyTuple = 0x29,
  kStop = 0x2e,
  kPop = 0x30,
  kPopMark = 0x31,
  kBinBytes = 0x42,
  kShortBinBytes = 0x43,
  kBinFloat = 0x47,
  kBinInt = 0x4a,
  kBinInt1 = 0x4b,
  kBinInt2 = 0x4d,
  kNone = 0x4e,
  kBinPersId = 0x51,
  kReduce = 0x52,
  kBinUnicode = 0x58,
  kEmptyList = 0x5d,
  kAppend = 0x61,
  kBuild = 0x62,
  kGlobal = 0x63,
  kAppends = 0x65,
  kBinGet = 0x68,
  kLongBinGet = 0x6a,
  kBinPut = 0x71,
  kLongBinPut = 0x72,
  kSetItem = 0x73,
  kTuple = 0x74,
  kSetItems = 0x75,
  kEmptyDict = 0x7d,
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

}  // namespace meshwright
