// Prints meshwright/_keys.pyi: a class for each record in a result, with an attribute for each of its keys.
#include <map>
#include <set>

#include "model/base/text.h"
#include "python/native/requests.h"

namespace meshwright::python {
namespace {

class Stubs {
 public:
  std::string write() {
    for (const Request& request : requests()) {
      std::string name;
      for (const std::string_view word : split(request.name, '_'))
        name += static_cast<char>(std::toupper(word[0])) + std::string(word.substr(1));
      declare(name + "Keys", "Result", request.result_type["members"]);
    }
    std::string text = "from typing import Any\n\nfrom meshwright._result import Record, Result\n";
    for (const auto& [name, body] : classes_) text += body;
    return text;
  }

 private:
  void declare(const std::string& name, const std::string& base, const Value& members) {
    // Python has no attribute named like a keyword, and a Record is a dict.
    static const std::set<std::string> kTaken = {"from", "in",    "is",   "global", "class",
                                                 "pass", "items", "keys", "values"};
    std::string body = fmt::format("\nclass {}({}):\n    ...\n", name, base);
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (!kTaken.contains(members.keys()[i]))
        body += fmt::format("    {}: {}\n", members.keys()[i], annotation(members.items()[i]));
    }
    classes_[name] = body;
  }

  std::string annotation(const Value& type) {
    if (type.is_text()) return type.text() == "any" ? "Any" : type.text();
    if (type.contains("optional")) return annotation(type["optional"]) + " | None";
    if (type.contains("list")) return fmt::format("list[{}]", annotation(type["list"]));
    if (type.contains("map")) return fmt::format("dict[str, {}]", annotation(type["map"]));
    declare(type["record"].text(), "Record", type["members"]);
    return type["record"].text();
  }

  std::map<std::string, std::string> classes_;
};

}  // namespace
}  // namespace meshwright::python

int main() { fmt::print("{}", meshwright::python::Stubs().write()); }
