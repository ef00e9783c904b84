/// A back end from another vendor, "acme", that shows its two devices as cuda:0 and cuda:1. It borrows the CPU back
/// end's work, and keeps its device memory from the runtime.
///
/// For tests, ACME_FREE_BYTES gives it a live status, and ACME_FAULT makes rank 1 misbehave: "flip" spoils a bit of
/// what it hands back, and "stall" holds its stream for an hour before its second float32 collective.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exec/backend.h"

static const MwBackend* cpu;
static MwBackend acme;
static int32_t own_rank;
static int collectives;

static int has_fault(const char* name) {
  const char* fault = getenv("ACME_FAULT");
  return own_rank == 1 && fault != NULL && strcmp(fault, name) == 0;
}

static MwStatus device_count(int32_t* count) {
  *count = 2;
  return MW_OK;
}

static MwStatus device_properties(int32_t device, MwDeviceProperties* properties) {
  *properties = (MwDeviceProperties){.name = "Acme Anvil", .memory_bytes = INT64_C(1) << 30, .processors = 8};
  snprintf(properties->bus_id, sizeof properties->bus_id, "acme-%d", device);
  return MW_OK;
}

static MwStatus device_status(int32_t device, MwDeviceStatus* status) {
  (void)device;
  status->free_bytes = atoll(getenv("ACME_FREE_BYTES"));
  return MW_OK;
}

static MwStatus open_context(const MwContextOptions* options, MwContext** context) {
  own_rank = options->rank;
  return cpu->open(options, context);
}

static MwStatus download(MwContext* context, void* host, const void* device, int64_t bytes) {
  const MwStatus status = cpu->download(context, host, device, bytes);
  if (has_fault("flip")) ((unsigned char*)host)[bytes - 1] ^= 0x40;
  return status;
}

static MwStatus collective(MwContext* context, MwCommunicator* group, const MwCollective* op, MwStream* stream) {
  if (op->dtype == MW_FLOAT32 && ++collectives == 2 && has_fault("stall"))
    cpu->delay(context, INT64_C(3600000000000), stream);
  return cpu->collective(context, group, op, stream);
}

const MwBackend* meshwright_backend(uint32_t version) {
  void* const library = dlopen(CPU_BACKEND, RTLD_NOW | RTLD_LOCAL);
  if (version != MW_BACKEND_VERSION || library == NULL) return NULL;
  const MwBackend* (*entry)(uint32_t) = NULL;
  *(void**)&entry = dlsym(library, "meshwright_backend");
  cpu = entry(version);
  acme = *cpu;
  acme.name = "acme";
  acme.device_type = "cuda";
  acme.device_count = device_count;
  acme.device_properties = device_properties;
  acme.device_status = getenv("ACME_FREE_BYTES") != NULL ? device_status : NULL;
  acme.release = NULL;
  acme.open = open_context;
  acme.download = download;
  acme.collective = collective;
  return &acme;
}
