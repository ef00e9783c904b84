#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "exec/runtime/rank/serve.h"
#include "model/base/text.h"

int main(int argc, char** argv) {
  using namespace meshwright;
  const auto rank = argc == 3 ? parse_integer(argv[1]) : std::nullopt;
  const auto timeout_s = argc == 3 ? parse_number(argv[2]) : std::nullopt;
  if (!rank || !timeout_s) {
    std::fputs("This is one rank of `meshwright run`, which starts it.\n", stderr);
    return 2;
  }
  const int status = serve({.rank = static_cast<Rank>(*rank), .timeout_s = *timeout_s}, Descriptor(STDIN_FILENO));
  if (status != 0) std::_Exit(status);
}
