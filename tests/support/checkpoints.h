#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/checkpoint/folder.h"
#include "model/weights/convert.h"

namespace meshwright::testing {

/// A folder that a real library wrote; tests/interop makes them.
std::string checkpoint_fixture(const std::string& name);

/// What the fixtures hold, and write_patterned writes: row-major values that are exact in the type.
std::vector<double> checkpoint_pattern(const std::string& name, const Shape& shape, DType dtype);

struct PatternedTensor {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
};

void write_patterned(const std::string& safetensors_path, const std::vector<PatternedTensor>& tensors);

/// The names of the tensors in a checkpoint that do not hold their pattern.
std::vector<std::string> tensors_off_pattern(const std::string& path);

/// `keys` is YAML.
Conversion convert(const std::string& source, const std::string& destination, CheckpointFormat format,
                   const std::string& keys = "{}");

/// A copy of a folder, which tests and fuzzers can damage at will.
class MemoryFolder final : public Folder {
 public:
  explicit MemoryFolder(const std::string& copied_path);

  std::vector<std::string> names() override;
  std::optional<std::int64_t> size(const std::string& name) override;
  std::string read(const std::string& name, std::int64_t offset, std::int64_t bytes) override;

  std::map<std::string, std::string> files;
  std::int64_t bytes_read = 0;
};

}  // namespace meshwright::testing
