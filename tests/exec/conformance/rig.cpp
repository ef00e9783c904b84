#include "tests/exec/conformance/rig.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "model/mesh/numeric.h"
#include "tests/support/program.h"

namespace meshwright::testing {
namespace {

using Bytes = std::vector<char>;

Bytes encode(const Reals& values, MwDType dtype) {
  Bytes bytes(values.size() * element_size(dtype));
  visit_dtype(static_cast<DType>(dtype), [&]<class T>(T) {
    for (std::size_t i = 0; i < values.size(); ++i) reinterpret_cast<T*>(bytes.data())[i] = convert<T>(values[i]);
  });
  return bytes;
}

Reals decode(const Bytes& bytes, MwDType dtype) {
  Reals values(bytes.size() / element_size(dtype));
  visit_dtype(static_cast<DType>(dtype), [&]<class T>(T) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = convert<double>(reinterpret_cast<const T*>(bytes.data())[i]);
    }
  });
  return values;
}

const MwBackend* load_backend() {
  const char* chosen = std::getenv("MESHWRIGHT_BACKEND_PATH");
  const std::string path = chosen != nullptr ? chosen : built("lib/meshwright/libmeshwright_cpu.so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "meshwright_backend") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  const MwBackend* backend = reinterpret_cast<decltype(&meshwright_backend)>(entry)(MW_BACKEND_VERSION);
  if (backend == nullptr) throw std::runtime_error(path + " speaks another version of the interface");
  return backend;
}

}  // namespace

const MwBackend& backend_under_test() {
  static const MwBackend* const backend = load_backend();
  return *backend;
}

void must(MwStatus status) {
  if (status != MW_OK) throw std::runtime_error(backend_under_test().last_error());
}

Reals rounded(const Reals& values, MwDType dtype) { return decode(encode(values, dtype), dtype); }
std::int64_t element_size(MwDType dtype) { return size_of(static_cast<DType>(dtype)); }

Rig::Rig(int rank, int ranks, double timeout_s) : timeout_s_(timeout_s) {
  std::int32_t devices = 0;
  must(backend.device_count(&devices));
  const MwContextOptions options{rank % devices, rank, ranks, ranks, "127.0.0.1", timeout_s, ranks > devices ? 1 : 0};
  must(backend.open(&options, &context));
  stream = new_stream();
}

Rig::~Rig() {
  if (std::uncaught_exceptions() > 0) backend.abort(context);
  backend.close(context);
}

Tensor Rig::put(const Reals& values, MwDType dtype, MwSpace space, int offset) const {
  const Bytes bytes = encode(values, dtype);
  void* memory = nullptr;
  must(backend.allocate(context, space, std::ssize(bytes) + offset * element_size(dtype), &memory));
  const Tensor tensor{static_cast<char*>(memory) + offset * element_size(dtype), std::ssize(values), dtype, space};
  if (space == MW_HOST) {
    std::copy(bytes.begin(), bytes.end(), tensor.data);
  } else if (!bytes.empty()) {
    must(backend.upload(context, tensor.data, bytes.data(), std::ssize(bytes)));
  }
  return tensor;
}

Reals Rig::get(const Tensor& tensor) const {
  finish(stream);
  Bytes bytes(tensor.count * element_size(tensor.dtype));
  if (tensor.space == MW_HOST) {
    std::copy_n(tensor.data, bytes.size(), bytes.begin());
  } else if (!bytes.empty()) {
    must(backend.download(context, bytes.data(), tensor.data, std::ssize(bytes)));
  }
  return decode(bytes, tensor.dtype);
}

MwTask* Rig::prepare(std::string_view name, const std::vector<Tensor>& operands,
                     const std::vector<std::int64_t>& integers, const Reals& reals, const Tensor& condition) const {
  std::vector<MwOperand> described;
  for (const Tensor& tensor : operands) {
    described.push_back({tensor.data, tensor.count * element_size(tensor.dtype), tensor.dtype, tensor.updates ? 1 : 0});
  }
  const std::string text(name);
  const MwKernel kernel{text.c_str(),
                        operands.front().space,
                        described.data(),
                        static_cast<std::int32_t>(described.size()),
                        integers.data(),
                        static_cast<std::int32_t>(integers.size()),
                        reals.data(),
                        static_cast<std::int32_t>(reals.size()),
                        reinterpret_cast<const float*>(condition.data)};
  MwTask* task = nullptr;
  must(backend.prepare_kernel(context, &kernel, &task));
  return task;
}

MwTask* Rig::prepare(const MwCopy& copy) const {
  MwTask* task = nullptr;
  must(backend.prepare_copy(context, &copy, &task));
  return task;
}

void Rig::run(std::string_view name, const std::vector<Tensor>& operands, const std::vector<std::int64_t>& integers,
              const Reals& reals, const Tensor& condition) const {
  must(backend.launch(context, prepare(name, operands, integers, reals, condition), stream));
  finish(stream);
}

void Rig::launch(const MwCopy& copy, MwStream* on) const { must(backend.launch(context, prepare(copy), on)); }

void Rig::copy(const Tensor& from, const Tensor& to, MwStream* on) const {
  const std::vector<MwMove> moves{{from.data, to.data, from.count, nullptr, 0}};
  launch(plain_copy(moves, from, to), on);
}

MwStream* Rig::new_stream() const {
  MwStream* created = nullptr;
  must(backend.create_stream(context, &created));
  return created;
}

MwEvent* Rig::record(MwStream* on) const {
  MwEvent* event = nullptr;
  must(backend.create_event(context, &event));
  must(backend.record(context, event, on));
  return event;
}

void Rig::finish(MwStream* on) const {
  constexpr std::int64_t kSliceNs = 10'000'000;
  MwEvent* event = record(on);
  for (double waited_s = 0; waited_s < timeout_s_; waited_s += kSliceNs * 1e-9) {
    const MwStatus status = backend.event_wait(context, event, kSliceNs);
    if (status != MW_PENDING) must(status);
    must(backend.poll_errors(context));
    if (status == MW_OK) return;
  }
  throw std::runtime_error("the stream did not drain");
}

MwCopy plain_copy(const std::vector<MwMove>& moves, const Tensor& from, const Tensor& to) {
  return {.moves = moves.data(),
          .move_count = std::ssize(moves),
          .from_space = from.space,
          .to_space = to.space,
          .from_dtype = from.dtype,
          .to_dtype = to.dtype,
          .combine = MW_NO_REDUCTION,
          .multiply = 1,
          .divide = 1};
}

}  // namespace meshwright::testing
