#include "exec/cuda/host_work.h"

#include <memory>

namespace meshwright::cuda {
namespace {

struct Call {
  HostWork& owner;
  std::function<void()> work;
};

void run_call(void* argument) {
  const std::unique_ptr<Call> call(static_cast<Call*>(argument));
  try {
    if (!call->owner.failure()) call->work();
  } catch (const std::exception& error) {
    call->owner.stop(error.what());
  }
}

}  // namespace

void HostWork::enqueue(std::function<void()> work, cudaStream_t stream) {
  auto* call = new Call{*this, std::move(work)};
  const cudaError_t result = cudaLaunchHostFunc(stream, run_call, call);
  if (result != cudaSuccess) delete call;
  check(result, "enqueueing work for the host");
}

void HostWork::stop(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = cause;
}

std::optional<std::string> HostWork::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace meshwright::cuda
