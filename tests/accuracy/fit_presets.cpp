// Reads a request a line, as JSON whose key `do` names a function of fit_presets.h, and prints an answer a line.
#include "tests/accuracy/fit_presets.h"

#include <iostream>

#include "model/base/document.h"
#include "model/base/field.h"

int main() try {
  using namespace meshwright;
  constexpr Value (*kFunctions[])(const Value&) = {fitting::fit_library, fitting::predict_sweep, fitting::predict_steps,
                                                   fitting::fit_slopes};
  for (std::string line; std::getline(std::cin, line);) {
    const Value request = parse_json(line, {"standard input"});
    const std::size_t asked =
        Field(request)["do"].choice({"fit_library", "predict_sweep", "predict_steps", "fit_slopes"});
    Value answer;
    try {
      answer = kFunctions[asked](request);
    } catch (const InputError& error) {
      answer = Value::map({{"error", error.what()}});
    }
    std::cout << to_json(answer) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
