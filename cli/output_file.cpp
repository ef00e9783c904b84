#include "cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "cli/job_input.h"
#include "model/base/error.h"

namespace meshwright::cli {

void require_writable_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) throw InputError("'{}': expected a file's name", path);
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
  const fs::path needed = in_place ? fs::path(path) : fs::absolute(path).parent_path() / ".";
  if (access(needed.c_str(), W_OK) != 0) throw InputError("{}: cannot write it: {}", path, std::strerror(errno));
}

void require_output_file(const Arguments& arguments, std::string_view option) {
  const Field output = arguments[option];
  if (!output) return;
  require_writable_file(output.text());
  std::vector<std::string> inputs = {store_path(arguments)};
  for (const std::string& word : arguments.words) inputs.insert(inputs.end(), {word, word.substr(word.find('=') + 1)});
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(input, ignored) && std::filesystem::equivalent(input, output.text(), ignored))
      output.fail("it would overwrite {}, which this command reads", input);
  }
}

}  // namespace meshwright::cli
