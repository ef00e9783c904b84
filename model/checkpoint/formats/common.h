#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "model/base/error.h"
#include "model/checkpoint/checkpoint.h"

/// What the readers and writers of the formats share.
namespace meshwright {

/// An element type under each format's name for it. A name is empty where the format lacks the type.
struct StoredType {
  DType dtype;
  std::string_view foreign;  // as StoredTensor::foreign_type
  std::string_view safetensors;
  std::string_view torch;
  std::string_view torch_storage;
  std::string_view paddle;
  std::string_view numpy;  // as Paddle stores it
};

/// Null if no type has that name in the column.
const StoredType* find_stored_type(std::string_view StoredType::*column, std::string_view name);
const StoredType& stored_type_of(const StoredTensor& tensor);
void set_stored_type(StoredTensor& tensor, const StoredType& type);

/// What is wrong inside a file. Whoever catches it knows which file.
class Malformed : public InputError {
 public:
  using InputError::InputError;
};

/// Throws Malformed for a negative size, or a tensor past the limits. After this, products of its sizes are safe.
void require_sane_shape(const Shape& shape, std::string_view name);
/// Throws Malformed unless the offsets and sizes make a box inside `shape`.
Box box_inside(const Shape& offsets, const Shape& sizes, const Shape& shape, std::string_view name);
/// The least shape that holds both `shape` and the box. Throws Malformed if there is none.
Shape shape_reaching(const Shape& offsets, const Shape& sizes, Shape shape, std::string_view name);
/// Throws Malformed unless the file is at least this long.
void require_length(const CheckpointFile& file, std::int64_t needed);

/// Adds the named file to the checkpoint, with its size or the fault that it is missing.
std::int32_t add_file(Checkpoint& checkpoint, Folder& folder, const std::string& name);

/// Runs `scan` if the file is there, and keeps what is wrong with it as its fault.
template <typename Scan>
void scan_file(CheckpointFile& file, Scan&& scan) {
  try {
    if (file.fault.empty()) scan();
  } catch (const Malformed& error) {
    file.fault = error.what();
  }
}

/// Runs `read`, naming the file in whatever it finds malformed.
template <typename Read>
void blaming_file(const std::string& path, Read&& read) {
  try {
    read();
  } catch (const Malformed& error) {
    throw InputError("{}: {}", path, error.what());
  }
}

/// What a format puts on either side of a chunk's elements.
struct Envelope {
  std::string before;
  std::string after;
};

/// Little-endian, as every machine that meshwright runs on is.
template <typename Number>
Number number_at(std::string_view bytes, std::size_t at) {
  if (at > bytes.size() || bytes.size() - at < sizeof(Number)) throw Malformed("is truncated");
  Number number;
  std::memcpy(&number, bytes.data() + at, sizeof number);
  return number;
}

template <typename Number>
void append_number(std::string& bytes, std::type_identity_t<Number> number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace meshwright
