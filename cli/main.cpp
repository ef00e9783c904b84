#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "cli/parse.h"
#include "cli/terminal.h"
#include "exec/runtime/session.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "report/style.h"

namespace {

constexpr int kBadInput = 2;
constexpr int kRunFailed = 3;
/// They take the database's options only so that a script can give every command the same.
constexpr std::string_view kNeverStore[] = {"plan", "sweep", "export", "compare", "checkpoint", "devices", "help"};

bool print(const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
}

int fail(std::string_view cause, int status, bool json) {
  fmt::print(stderr, "error: {}\n", meshwright::printable(cause));
  if (json) print(meshwright::to_json(meshwright::Value::map({{"error", cause}})) + "\n");
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace meshwright;
  // Planning frees small blocks by the million, and glibc would keep merging its fast bins.
  mallopt(M_MXFAST, 0);
  if (cli::wants_colour()) report::use_colour();
  const bool json = std::any_of(argv, argv + argc, [](std::string_view word) { return word == "--json"; });
  try {
    const auto invocation = cli::parse_command_line(argc, argv);
    if (!invocation) return 0;
    if (invocation->arguments.has("--label") && std::ranges::count(kNeverStore, invocation->command->name) > 0)
      fmt::print(stderr, "warning: --label changes nothing, as {} stores no run\n", invocation->command->name);
    const cli::Outcome outcome = invocation->command->run(invocation->arguments);
    if (!print(json ? to_json(outcome.json) + "\n" : outcome.text))
      return fail("cannot write the output", kRunFailed, false);
    return outcome.status;
  } catch (const RankServed& served) {
    // Under a launcher only rank 0 answers.
    if (served.status != 0) std::_Exit(served.status);
    return 0;
  } catch (const InputError& error) {
    return fail(error.what(), kBadInput, json);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", kRunFailed, json);
  } catch (const std::exception& error) {
    return fail(error.what(), kRunFailed, json);
  }
}
