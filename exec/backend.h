#pragma once

/// The C interface that every back end sits behind; docs/backends.md describes it.
///
/// A back end is a shared library that exports meshwright_backend(). The runtime opens one context a process and
/// calls it from one thread. A call that takes a stream only enqueues work. What a description points to may be
/// freed once the call returns; the memory that it names stays valid until the context is closed.

// NOLINTBEGIN(modernize-*,performance-enum-size): this header is also C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MW_BACKEND_VERSION 1
#define MW_MAX_AXES 16

typedef enum MwStatus {
  MW_OK = 0,
  MW_PENDING = 1,  // only from event_wait
  MW_ERROR = 2,
  MW_OUT_OF_MEMORY = 3,
  MW_UNSUPPORTED = 4,
} MwStatus;

/// The numbers of these four are those of DType, Reduction, CollectiveKind and Space in model/.
typedef enum MwDType {
  MW_FLOAT32,
  MW_FLOAT64,
  MW_FLOAT16,
  MW_BFLOAT16,
  MW_FLOAT8_E4M3,
  MW_FLOAT8_E5M2,
  MW_INT64,
  MW_INT32,
  MW_INT8,
  MW_UINT8,
  MW_BOOL,
  MW_INT16,
} MwDType;
/// On bool, sum and max are "or", and min and prod are "and". An integer average is the sum, divided and truncated.
typedef enum MwReduction { MW_NO_REDUCTION = -1, MW_SUM, MW_MAX, MW_MIN, MW_AVG, MW_PROD } MwReduction;
typedef enum MwCollectiveKind {
  MW_ALL_REDUCE,
  MW_ALL_GATHER,
  MW_REDUCE_SCATTER,
  MW_ALL_TO_ALL,
  MW_BROADCAST,
  MW_REDUCE,
} MwCollectiveKind;
typedef enum MwSpace { MW_DEVICE, MW_HOST } MwSpace;

typedef struct MwContext MwContext;
typedef struct MwStream MwStream;
typedef struct MwEvent MwEvent;
typedef struct MwTask MwTask;
typedef struct MwCommunicator MwCommunicator;

/// What never changes. A figure that the device has no notion of is 0.
typedef struct MwDeviceProperties {
  char name[256];
  char bus_id[32];
  int64_t memory_bytes;
  int32_t processors;
  int32_t major;
  int32_t minor;
  /// Nonzero if the runtime may read and write device memory through plain pointers.
  int32_t host_addressable;
} MwDeviceProperties;

typedef struct MwDeviceStatus {
  int64_t free_bytes;
} MwDeviceStatus;

typedef struct MwContextOptions {
  int32_t device;
  int32_t rank;
  int32_t ranks;
  int32_t local_ranks;  // that share this host's cores
  /// The numeric address on which peers reach this process. A back end's own sockets listen on no other.
  const char* address;
  /// No call may block for longer.
  double timeout_s;
  /// Nonzero, on all ranks, if any two have the same host and bus id.
  int32_t shared_devices;
} MwContextOptions;

/// Strides count elements.
typedef struct MwAxis {
  int64_t count;
  int64_t from_stride;
  int64_t to_stride;
} MwAxis;

/// `run` adjacent elements, repeated along at most MW_MAX_AXES axes, outermost first. Never empty.
typedef struct MwMove {
  const void* from;
  void* to;
  int64_t run;
  const MwAxis* axes;
  int32_t axis_count;
} MwMove;

/// to = combine(to, cast(from)) * multiply / divide. Between two spaces it is a plain copy of whole runs.
typedef struct MwCopy {
  const MwMove* moves;
  int64_t move_count;
  MwSpace from_space;
  MwSpace to_space;
  MwDType from_dtype;
  MwDType to_dtype;
  MwReduction combine;  // never MW_AVG
  int32_t fills;        // nonzero if `fill` stands for `from`; an infinity means an integer type's extreme
  double fill;
  double multiply;
  double divide;
  /// Null, or a float in device or host memory that is read when the task's turn comes: zero skips the task.
  const float* condition;
} MwCopy;

typedef struct MwOperand {
  void* data;
  int64_t bytes;
  MwDType dtype;
  int32_t updates;  // nonzero if its access is Access::kUpdate
} MwOperand;

/// A named computation. It runs on the host, in stream order, if `space` is MW_HOST.
typedef struct MwKernel {
  const char* name;
  MwSpace space;
  const MwOperand* operands;
  int32_t operand_count;
  const int64_t* integers;
  int32_t integer_count;
  const double* reals;
  int32_t real_count;
  const float* condition;  // as in MwCopy
} MwKernel;

/// Who forms a communicator, and how they meet. All ranks create their communicators in one global order.
typedef struct MwMeeting {
  const int32_t* ranks;
  int32_t size;
  int32_t position;
  /// Every member gives `bytes` bytes and gets size * bytes, by position. It blocks, and may be called many times.
  MwStatus (*all_gather)(void* runtime, const void* mine, int64_t bytes, void* all);
  void* runtime;
} MwMeeting;

/// As in NCCL, in-place forms included, but `count` is always the elements of the whole buffer: an all-gather's
/// output, a reduce-scatter's input, all that a rank sends in an all-to-all. A side that a rank does not use (a
/// broadcast's `from` or a reduce's `to`, away from the root) may be null.
typedef struct MwCollective {
  MwCollectiveKind kind;
  const void* from;
  void* to;
  int64_t count;
  MwDType dtype;
  MwReduction reduction;
  int32_t root;  // a position
} MwCollective;

typedef struct MwTransfer {
  int32_t peer;  // a position, perhaps the rank's own
  void* data;
  int64_t bytes;  // never 0
} MwTransfer;

/// Sends and receives that progress together. Between two members they match in issue order.
typedef struct MwExchange {
  const MwTransfer* sends;
  int64_t send_count;
  const MwTransfer* receives;
  int64_t receive_count;
} MwExchange;

typedef struct MwBackend {
  uint32_t version;  // MW_BACKEND_VERSION
  uint32_t size;     // sizeof(MwBackend)
  const char* name;
  /// What devices are shown as: with "cuda" they are cuda:0, cuda:1, ..., and `--backend cuda` accepts the library.
  const char* device_type;
  /// The cause of this thread's last failed call.
  const char* (*last_error)(void);

  /// These need no context. With no usable device, device_count fails and last_error says why.
  MwStatus (*device_count)(int32_t* count);
  MwStatus (*device_properties)(int32_t device, MwDeviceProperties* properties);
  /// Optional: null if the back end cannot tell.
  MwStatus (*device_status)(int32_t device, MwDeviceStatus* status);
  /// Optional: null if the back end has no named kernels.
  int32_t (*has_kernel)(const char* name, MwSpace space);

  /// A context owns everything that is made from it, and close frees it all.
  MwStatus (*open)(const MwContextOptions* options, MwContext** context);
  /// Called once all ranks' streams have drained, or after abort.
  MwStatus (*close)(MwContext* context);
  /// Fails if any enqueued work or any communicator has failed.
  MwStatus (*poll_errors)(MwContext* context);
  /// Gives up all communication, so that blocked streams drain. Only close may follow.
  void (*abort)(MwContext* context);

  /// Zeroed, and aligned to 256 bytes. Host memory is pinned, and transfers and conditions may name it.
  MwStatus (*allocate)(MwContext* context, MwSpace space, int64_t bytes, void** memory);
  /// Between device memory and any host memory. They are complete on return, and called only while streams are idle.
  MwStatus (*upload)(MwContext* context, void* device, const void* host, int64_t bytes);
  MwStatus (*download)(MwContext* context, void* host, const void* device, int64_t bytes);

  MwStatus (*create_stream)(MwContext* context, MwStream** stream);
  MwStatus (*create_event)(MwContext* context, MwEvent** event);
  /// An event is recorded again only after it has completed and everything that waited for it has too.
  MwStatus (*record)(MwContext* context, MwEvent* event, MwStream* stream);
  MwStatus (*stream_wait)(MwContext* context, MwStream* stream, MwEvent* event);
  /// MW_PENDING if the event has not completed within the time; 0 only asks.
  MwStatus (*event_wait)(MwContext* context, MwEvent* event, int64_t timeout_ns);
  /// Between two completed events.
  MwStatus (*elapsed)(MwContext* context, MwEvent* from, MwEvent* to, int64_t* nanoseconds);

  /// A task is prepared once, outside the timings, and launched many times.
  MwStatus (*prepare_copy)(MwContext* context, const MwCopy* copy, MwTask** task);
  MwStatus (*prepare_kernel)(MwContext* context, const MwKernel* kernel, MwTask** task);
  MwStatus (*launch)(MwContext* context, MwTask* task, MwStream* stream);
  /// Holds the stream for this long, and does nothing else.
  MwStatus (*delay)(MwContext* context, int64_t nanoseconds, MwStream* stream);
  /// Runs a function on the host, in stream order. The function does not call the back end.
  MwStatus (*host_call)(MwContext* context, void (*function)(void*), void* argument, MwStream* stream);

  /// Returns once the communicator is ready. The runtime asks once for each rank list.
  MwStatus (*create_communicator)(MwContext* context, const MwMeeting* meeting, MwCommunicator** communicator);
  /// Every data type with every reduction. Ops on one communicator run in issue order, whatever their streams.
  MwStatus (*collective)(MwContext* context, MwCommunicator* communicator, const MwCollective* collective,
                         MwStream* stream);
  MwStatus (*exchange)(MwContext* context, MwCommunicator* communicator, const MwExchange* exchange, MwStream* stream);
  /// From other ranks since open, a collective counted as a ring delivers it. Read while streams are idle.
  int64_t (*received_bytes)(MwContext* context);

  /// Frees all memory and tasks while streams are idle, and keeps the rest for the next plan. Optional: without it,
  /// each plan gets a context of its own.
  MwStatus (*release)(MwContext* context);
} MwBackend;

/// The one symbol that a back end exports. It returns null if it does not speak the runtime's version.
__attribute__((visibility("default"))) const MwBackend* meshwright_backend(uint32_t version);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,performance-enum-size)
