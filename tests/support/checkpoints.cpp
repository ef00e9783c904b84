#include "tests/support/checkpoints.h"

#include <deque>

#include "model/base/document.h"
#include "model/checkpoint/cast.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/reader.h"

namespace meshwright::testing {

std::string checkpoint_fixture(const std::string& name) { return "tests/model/checkpoint/fixtures/" + name; }

std::vector<double> checkpoint_pattern(const std::string& name, const Shape& shape, DType dtype) {
  const std::size_t modulus = dtype == DType::kBool ? 2 : is_floating(dtype) && size_of(dtype) == 1 ? 8 : 61;
  std::vector<double> values(elements(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>((i * 7 + name.size()) % modulus);
  return values;
}

void write_patterned(const std::string& safetensors_path, const std::vector<PatternedTensor>& tensors) {
  std::deque<std::vector<std::byte>> data;
  std::vector<TensorInMemory> described;
  for (const auto& [name, shape, dtype] : tensors) {
    const std::vector<double> values = checkpoint_pattern(name, shape, dtype);
    std::vector<std::byte>& bytes = data.emplace_back(values.size() * size_of(dtype));
    cast_elements(reinterpret_cast<const std::byte*>(values.data()), DType::kFloat64, bytes.data(), dtype,
                  std::ssize(values));
    described.push_back({name, dtype, shape, bytes.data()});
  }
  write_safetensors(safetensors_path, described);
}

std::vector<std::string> tensors_off_pattern(const std::string& path) {
  const Checkpoint checkpoint = open_checkpoint(path);
  CheckpointReader reader(checkpoint);
  std::vector<std::string> wrong;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    std::vector<double> values(elements(tensor.shape), -1);
    reader.read(tensor, whole_region(tensor.shape), DType::kFloat64, values.data());
    if (values != checkpoint_pattern(tensor.name, tensor.shape, tensor.dtype)) wrong.push_back(tensor.name);
  }
  return wrong;
}

Conversion convert(const std::string& source, const std::string& destination, CheckpointFormat format,
                   const std::string& keys) {
  const Value parsed = parse_document(keys, {"keys", ""});
  return convert_checkpoint({source, destination, format}, Field(parsed));
}

MemoryFolder::MemoryFolder(const std::string& copied_path) : Folder(copied_path) {
  LocalFolder local(copied_path);
  for (const std::string& name : local.names()) files[name] = local.read_all(name);
}

std::vector<std::string> MemoryFolder::names() {
  std::vector<std::string> all;
  for (const auto& [name, bytes] : files) all.push_back(name);
  return all;
}

std::optional<std::int64_t> MemoryFolder::size(const std::string& name) {
  return files.contains(name) ? std::optional(std::ssize(files[name])) : std::nullopt;
}

std::string MemoryFolder::read(const std::string& name, std::int64_t offset, std::int64_t bytes) {
  if (offset < 0 || bytes < 0 || bytes > size(name).value_or(-1) - offset) throw InputError("{}: is truncated", name);
  bytes_read += bytes;
  return files[name].substr(offset, bytes);
}

}  // namespace meshwright::testing
