#include "model/checkpoint/formats/pickle.h"

#include <bit>

#include "model/checkpoint/formats/common.h"

namespace meshwright {
namespace {

/// A hostile pickle can hand one long list to every tensor, so what is read once a tensor has to be short.
constexpr std::size_t kMostShortItems = 256;

void require_short(std::size_t items) {
  if (items > kMostShortItems) throw Malformed("its pickle has {} values where a few belong", items);
}

}  // namespace

void Pickle::Object::expect(Kind wanted, std::string_view what) const {
  if (kind() != wanted)
    throw Malformed("its pickle has {} where {} belongs", is_none() ? "nothing" : "something else", what);
}

std::int64_t Pickle::Object::integer() const {
  expect(Kind::kInteger, "an integer");
  return pickle_->nodes_[index_].first;
}

double Pickle::Object::real() const {
  expect(Kind::kReal, "a float");
  return std::bit_cast<double>(pickle_->nodes_[index_].first);
}

bool Pickle::Object::is_dict() const {
  return kind() == Kind::kDict || (kind() == Kind::kCall && name().starts_with("collections.") &&
                                   (short_name() == "OrderedDict" || short_name() == "defaultdict"));
}

std::string_view Pickle::Object::text() const {
  expect(Kind::kText, "text");
  const Node& node = pickle_->nodes_[index_];
  return std::string_view(pickle_->texts_).substr(node.first, node.second);
}

Interval Pickle::Object::extent() const {
  expect(Kind::kBytes, "an array's bytes");
  return {pickle_->nodes_[index_].first, pickle_->nodes_[index_].second};
}

const std::vector<std::int32_t>& Pickle::Object::children() const {
  const Node& node = pickle_->nodes_[index_];
  if (node.kind == Kind::kCall) return pickle_->nodes_[node.second].items;
  expect(Kind::kSequence, "a sequence");
  return node.items;
}

std::size_t Pickle::Object::size() const { return children().size(); }

Pickle::Object Pickle::Object::operator[](std::size_t position) const {
  if (position >= size()) throw Malformed("its pickle has a sequence that is too short");
  return {pickle_, children()[position]};
}

std::vector<Pickle::Object> Pickle::Object::items() const {
  std::vector<Object> objects;
  for (const std::int32_t child : children()) objects.push_back({pickle_, child});
  return objects;
}

Shape Pickle::Object::integers() const {
  const Object sequence = kind() == Kind::kCall ? (*this)[0] : *this;
  require_short(sequence.size());
  Shape numbers;
  for (const std::int32_t child : sequence.children()) numbers.push_back(Object(pickle_, child).integer());
  return numbers;
}

std::vector<std::pair<Pickle::Object, Pickle::Object>> Pickle::Object::entries() const {
  if (!is_none() && kind() != Kind::kCall) expect(Kind::kDict, "a dict");
  const std::vector<std::int32_t>& items = pickle_->nodes_[index_].items;
  std::vector<std::pair<Object, Object>> pairs;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    pairs.emplace_back(Object(pickle_, items[i]), Object(pickle_, items[i + 1]));
  }
  return pairs;
}

std::string_view Pickle::Object::name() const {
  const Node& self = pickle_->nodes_[index_];
  const Node& node = self.kind == Kind::kCall ? pickle_->nodes_[self.first] : self;
  return node.kind == Kind::kGlobal ? std::string_view(pickle_->texts_).substr(node.first, node.second) : "";
}

Pickle::Object Pickle::Object::find(std::string_view key) const {
  if (!is_none() && kind() != Kind::kCall) expect(Kind::kDict, "a dict");
  const std::vector<std::int32_t>& items = pickle_->nodes_[index_].items;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    const Object held(pickle_, items[i]);
    if (held.kind() == Kind::kText && held.text() == key) return {pickle_, items[i + 1]};
  }
  return {pickle_, 0};
}

Pickle::Object Pickle::Object::field(std::string_view key) const {
  const bool with_slots = kind() == Kind::kSequence && size() == 2;
  for (const Object& fields : {with_slots ? (*this)[0] : *this, with_slots ? (*this)[1] : Object(pickle_, 0)}) {
    if (fields.kind() != Kind::kDict) continue;
    require_short(pickle_->nodes_[fields.index_].items.size());
    if (const Object found = fields.find(key); !found.is_none()) return found;
  }
  return {pickle_, 0};
}

std::vector<Pickle::Object> Pickle::persistent_ids() const {
  std::vector<Object> ids;
  for (const Node& node : nodes_) {
    if (node.kind == Kind::kPersistentId) ids.push_back({this, static_cast<std::int32_t>(node.first)});
  }
  return ids;
}

Pickle::Object Pickle::Object::id() const {
  expect(Kind::kPersistentId, "a storage");
  return {pickle_, static_cast<std::int32_t>(pickle_->nodes_[index_].first)};
}

NestedPath read_nested_path(const Pickle::Object& steps) {
  NestedPath path;
  if (steps.is_none()) return path;
  require_short(steps.size());
  for (const Pickle::Object& step : steps.items()) {
    if (step.kind() == Pickle::Kind::kInteger) {
      path.emplace_back(step.integer());
    } else {
      path.emplace_back(std::string(step.text()));
    }
  }
  return path;
}

}  // namespace meshwright
