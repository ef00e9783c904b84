#pragma once

#include <cstddef>
#include <cstdint>

#include "exec/backend.h"

namespace meshwright::cpu {

MwDeviceProperties machine_properties();

/// Zeroed memory whose pages are all present, so that no page fault falls inside a timing. Throws std::bad_alloc.
class Pages {
 public:
  explicit Pages(std::int64_t bytes);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  void* data() const { return data_; }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace meshwright::cpu
