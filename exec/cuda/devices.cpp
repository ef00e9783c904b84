#include "exec/cuda/devices.h"

#include <cstdio>
#include <cstdlib>

#include "exec/cuda/check.h"

namespace meshwright::cuda {
namespace {

int gpu_count() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver == 0) throw RunError("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    throw RunError("the NVIDIA driver supports CUDA {}.{}, but this build needs {}", driver / 1000, driver % 1000 / 10,
                   CUDART_VERSION / 1000);
  }
  if (result == cudaErrorNoDevice || (result == cudaSuccess && count == 0)) throw RunError("CUDA sees no GPU");
  check(result, "counting the GPUs");
  return count;
}

}  // namespace

int device_count() {
  // Streams that share a hardware queue wait for each other, and a plan's and NCCL's outnumber the default of 8.
  // This is the first call to CUDA, which reads the setting once.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);
  const int count = gpu_count();
  for (int gpu = 0; gpu < count; ++gpu) {
    int major = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu), "reading a GPU's properties");
    if (major < 8) {
      throw RunError("GPU {} has compute capability {}, but 8 or later is needed; CUDA_VISIBLE_DEVICES can hide it",
                     gpu, major);
    }
  }
  return count;
}

MwDeviceProperties device_properties(int device) {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, device), "reading a GPU's properties");
  MwDeviceProperties properties{.memory_bytes = static_cast<std::int64_t>(gpu.totalGlobalMem),
                                .processors = gpu.multiProcessorCount,
                                .major = gpu.major,
                                .minor = gpu.minor};
  std::snprintf(properties.name, sizeof properties.name, "%s", gpu.name);
  check(cudaDeviceGetPCIBusId(properties.bus_id, sizeof properties.bus_id, device), "reading a GPU's bus id");
  return properties;
}

MwDeviceStatus device_status(int device, bool in_use) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cudaSetDevice(device), "selecting the GPU");
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the free memory");
  if (!in_use) check(cudaDeviceReset(), "releasing the GPU");
  return {static_cast<std::int64_t>(free_bytes)};
}

}  // namespace meshwright::cuda
