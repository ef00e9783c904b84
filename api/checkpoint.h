#pragma once

#include "api/job.h"
#include "model/weights/convert.h"

namespace meshwright::api {

struct InspectRequest {
  std::string path;

  static void fields(auto& self, auto&& f) { f("path", self.path); }
};

struct InspectedChunk {
  Shape offset;
  Shape shape;
  std::string file;

  static void fields(auto& self, auto&& f) {
    f("offset", self.offset);
    f("shape", self.shape);
    f("file", self.file);
  }
};

struct InspectedTensor {
  std::string name;
  std::string dtype;
  Shape shape;
  std::int64_t bytes = 0;
  /// "whole", "dim 0 in 4", or "7 chunks" where they form no grid.
  std::string layout;
  std::vector<InspectedChunk> chunks;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("dtype", self.dtype);
    f("shape", self.shape);
    f("bytes", self.bytes);
    f("layout", self.layout);
    f("chunks", self.chunks);
  }
};

struct InspectedFile {
  std::string name;
  bool present = false;
  std::int64_t bytes = 0;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("present", self.present);
    f("bytes", self.bytes);
  }
};

struct Inspection {
  std::string path;
  std::string format;
  std::int64_t bytes = 0;
  std::vector<std::string> items;  // that are no tensors
  /// Holes, overlaps, and missing or truncated files.
  std::vector<std::string> faults;
  std::vector<InspectedFile> files;
  std::vector<InspectedTensor> tensors;

  static void fields(auto& self, auto&& f) {
    f("format", self.format);
    f("bytes", self.bytes);
    f("items", self.items);
    f("faults", self.faults);
    f("files", self.files);
    f("tensors", self.tensors);
  }
};

/// What a checkpoint holds, and what is wrong with it.
Inspection inspect(const InspectRequest& request, const Context& context = {});

struct ConversionRequest {
  std::string source;
  std::string destination;
  Changes changes;
  /// safetensors, hf, dcp, paddle or megatron.
  std::optional<std::string> to;
  bool overwrite = false;

  static void fields(auto& self, auto&& f) {
    f("source", self.source);
    f("destination", self.destination);
    f("", self.changes);
    f("to", self.to);
    f("overwrite", self.overwrite);
  }
};

struct ConversionResult : Conversion {
  std::string path;
  double wall_s = 0;

  static void fields(auto& self, auto&& f) {
    f("path", self.path);
    f("from", name_of(self.from));
    f("to", name_of(self.to));
    f("tensors", self.tensors);
    f("files", self.files);
    f("bytes", self.bytes);
    f("bytes_read", self.bytes_read);
    f("checksums", self.checksums);
    f("overflows", self.overflows);
    f("notes", self.notes);
    f("left_out", self.left_out);
    f("missing", self.missing);
    f("unused", self.unused);
    f("wall_s", self.wall_s);
  }
};

/// Copies a checkpoint into another format or layout. The destination appears whole or not at all.
ConversionResult convert(const ConversionRequest& request, const Context& context = {});

}  // namespace meshwright::api
