#include "tests/support/temporary_folder.h"

#include <cstdlib>
#include <filesystem>

#include "model/base/error.h"
#include "model/base/files.h"

namespace meshwright::testing {

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "meshwright-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw RunError("cannot make {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::string file = *this / name;
  std::filesystem::create_directories(std::filesystem::path(file).parent_path());
  write_file(file, bytes);
  return file;
}

}  // namespace meshwright::testing
