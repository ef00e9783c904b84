#include "model/base/record.h"

#include "model/base/document.h"
#include "tests/support/errors.h"

namespace meshwright::testing {
namespace {

using meshwright::to_value;  // AnyRecord looks for it beside the record

struct Link {
  std::int32_t lanes = 4;
  std::optional<double> timeout;

  static void fields(auto& self, auto&& f) {
    f("lanes", self.lanes, Within{1, 16});
    f("timeout", self.timeout, Within{0.1, 60, true});
  }
};

struct Machine {
  std::string name;
  Link own;
  std::vector<Link> peers;
  Named<bool> flags;
  std::optional<std::int64_t> owner;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("", self.own);
    f("peers", self.peers, kIfAny);
    f("flags", self.flags);
    f("owner", self.owner, kOrNull);
  }
};

Machine machine_of(const std::string& text) {
  return read_record<Machine>(Field(parse_document(text, {.name = "m.yaml"})));
}

TEST(Record, WritesWhatItRead) {
  const Machine machine = machine_of("{name: a, timeout: 500ms, peers: [{lanes: 8}], flags: {z: yes, b: no}}");
  EXPECT_EQ(to_value(machine),
            parse_document(
                "{name: a, lanes: 4, timeout: 0.5, peers: [{lanes: 8}], flags: {z: true, b: false}, owner: null}", {}));
  EXPECT_EQ(to_value(Machine()).keys(), (std::vector<std::string>{"name", "lanes", "flags", "owner"}));
}

TEST(Record, ErrorsNameTheKey) {
  EXPECT_THAT(error_of([] { machine_of("{peers: [{lanes: 17}]}"); }), Mentions("m.yaml", "peers[0].lanes", "16"));
  EXPECT_THAT(error_of([] { machine_of("{lane: 2}"); }), Mentions("unknown key", "lanes"));
}

TEST(Record, AnyRecordKnowsItsType) {
  const AnyRecord held = Link{8};
  EXPECT_EQ(held.get<Link>().lanes, 8);
  EXPECT_EQ(held.get_if<Machine>(), nullptr);
  EXPECT_EQ(held.value()["lanes"].integer(), 8);
}

}  // namespace
}  // namespace meshwright::testing
