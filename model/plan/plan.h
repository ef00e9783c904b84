#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/base/any_record.h"
#include "model/base/value.h"
#include "model/plan/op.h"

namespace meshwright {

enum class Space : std::uint8_t { kDevice, kHost };
enum class BufferKind : std::uint8_t { kInput, kOutput, kScratch, kParameter, kGradient, kOptimizer, kActivation };
inline constexpr int kBufferKinds = 7;

enum class Lifetime : std::uint8_t {
  kPersistent,  // the whole run; starts as zeros
  kTransient,   // from the first op of a section that names it to the last, in host order
  kLocal,       // transient, and made anew for each call of the one routine that names it
  kArgument,    // no memory: a routine's parameter, standing for the address that a call gives
};

struct Buffer {
  std::string name;
  std::int64_t bytes = 0;
  BufferKind kind = BufferKind::kScratch;
  Lifetime lifetime = Lifetime::kTransient;
  Space space = Space::kDevice;
  std::int32_t series = kNone;  // into Plan::series
};

/// A sum of terms, each a stride times the rank's position in a group. It lets ranks that differ only in their
/// coordinates share a program.
struct Shift {
  struct Term {
    GroupId group = kNone;
    std::int64_t stride = 0;

    bool operator==(const Term&) const = default;
  };

  std::vector<Term> terms;
  bool operator==(const Shift&) const = default;
};

/// A named global tensor that the plan takes or gives.
struct Tensor {
  /// Where the values of an input come from when no file has them. They depend on the element's global index alone.
  enum class Fill : std::uint8_t {
    kPattern,   // small whole numbers that every type holds and reduces exactly
    kConstant,  // `parameter`
    kNormal,    // deviation `parameter`
    kUniform,   // whole numbers below `parameter`, or reals within +-`parameter`
  };

  std::string name;
  Shape shape;
  std::string source;  // the file or folder that holds it, or empty
  Fill fill = Fill::kPattern;
  double parameter = 0;
  std::string stored_name;  // in `source`, where that differs from `name`

  const std::string& name_in_source() const { return stored_name.empty() ? name : stored_name; }
};

/// Says that persistent memory holds a region of a tensor, row-major.
struct Binding {
  enum class Role : std::uint8_t {
    kInput,       // filled before set-up
    kOutput,      // holds the result after the last section
    kState,       // both
    kStepInput,   // filled before step i from index i of the tensor's first dim, which `region` leaves out
    kStepOutput,  // collected after every step
  };

  TensorId tensor = kNone;
  Role role = Role::kInput;
  DType dtype = DType::kFloat32;
  Address at;
  Region region;
  /// None, or one a dim (kNone for no shift): moves the region by that many elements.
  std::vector<ShiftId> region_shifts;
  /// For a slice of a flat bucket: `at` may lie outside the buffer, and only elements that land inside are held.
  bool clipped = false;
  /// For partial values: this is one of `terms` that reduce to the tensor.
  std::int32_t term = 0;
  std::int32_t terms = 1;
  Reduction reduction = Reduction::kSum;
  /// Moves on by that many tensors, which have one shape: each rank holds other experts.
  ShiftId tensor_shift = kNone;
};

struct Routine {
  std::string name;
  std::vector<BufferId> parameters;  // buffers of lifetime kArgument
  std::vector<Op> ops;               // may call earlier routines only
};

/// Set-up runs once, the step repeats and is what gets timed, and finish runs once. Each drains before the next.
enum class Section : std::uint8_t { kSetup, kStep, kFinish };
inline constexpr std::array kSections = {Section::kSetup, Section::kStep, Section::kFinish};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Shift> shifts;
  std::vector<Binding> bindings;
  std::vector<Routine> routines;
  /// In host order.
  std::array<std::vector<Op>, 3> sections;

  std::vector<Op>& ops(Section section = Section::kStep) { return sections[static_cast<int>(section)]; }
  const std::vector<Op>& ops(Section section = Section::kStep) const { return sections[static_cast<int>(section)]; }
  BufferId add_buffer(Buffer buffer);
  /// Reuses an equal shift.
  ShiftId add_shift(const Shift& shift);
};

/// Disjoint ordered rank lists, such as all the lines along a mesh axis. An op on the group means the list that its
/// rank is in. Equal lists share a communicator, whichever groups they are in; [0, 1] and [1, 0] do not.
struct Group {
  std::string name;  // what its traffic is counted under: tp, dp, pp, ...
  std::vector<std::vector<Rank>> lists;
  /// Its collectives hold the network's links this many times as long as a benchmark's. Only the simulator reads it.
  double network_slowdown = 1;
};

/// How the software that a plan stands for departs from the bare hardware. Only the simulator reads it.
struct RuntimeProfile {
  double launch_s = 0;             // host time to issue an op; 0 takes the cluster's figure
  double kernel_slowdown = 1;      // multiplies the cost model's kernel times
  bool bare = false;               // ops take no time to issue, and sends have none of a communication library's costs
  std::int32_t segment_nodes = 0;  // that the job takes from each NVLink domain; 0 for all
  bool launch_order = true;        // a rank's communication starts in issue order, across communicators
};

/// How buffers are placed: as tightly as they are live, or as PyTorch does without or with expandable segments.
enum class Allocator : std::uint8_t { kExact, kCaching, kExpandable };

/// What the software that a plan stands for holds of a device beside the plan's buffers.
struct MemoryProfile {
  double fragmentation = 0;         // the allocator reserves this share more than is live
  std::int64_t overhead_bytes = 0;  // outside the allocator: the CUDA context, libraries and communicators
  double cached_bytes = 0;          // what the allocator keeps for collectives, where there is room
  /// So many programs in a row belong to one pipeline rank. The first has the full shares.
  std::int32_t programs_per_stage = 1;
  Allocator allocator = Allocator::kExact;

  bool operator==(const MemoryProfile&) const = default;
};

/// Which steps a run takes.
struct Stepping {
  std::int64_t first_step = 0;   // the index of the first step's inputs, which a resumed run goes on through
  std::int64_t steps = 0;        // 0 leaves it to the run
  std::int64_t input_steps = 0;  // what the inputs' file holds from first_step on; 0 without a file

  bool operator==(const Stepping&) const = default;
};

/// A buffer that its owner knows as one array, though it holds parts of several tensors, or padding.
struct BufferArray {
  std::string buffer;  // "side:array"
  Shape inner_shape;   // the dims after the first
};

/// The arrays of identical layers, stated once. A buffer of a series is equal slabs, one for each member, and its
/// bindings are those of the first.
struct Series {
  std::vector<TensorId> tensor_steps;  // how far each member's tensors lie from the first's
  std::vector<std::string> names;      // what stands for the * in the buffer's name
};

/// What a checkpoint of the plan's outputs holds beside them.
struct CheckpointExtras {
  struct Document {
    std::string name;  // of its file, without .json
    Value content;
  };
  /// Something in the outputs' source that is no tensor.
  struct Item {
    std::string name;
    std::string stored_name;
  };

  std::vector<Document> documents;
  std::vector<Item> items;

  bool empty() const { return documents.empty() && items.empty(); }
};

/// The one thing that planners make, and that the verifier, the simulator and the executor take.
///
/// Every plan keeps one rule: it does not deadlock if each rank runs its ops one at a time in host order. That is
/// NCCL's rule on issue order across communicators, and it makes any added wait for an earlier op safe.
struct Plan {
  std::string kind;  // of the job
  Value job;         // as given, overrides applied
  /// What the planner tells users, as a record of the kind's own. Neither the engine nor the executor reads it.
  AnyRecord description;

  std::vector<Program> programs;
  std::vector<std::int32_t> program_of_rank;
  std::vector<Group> groups;
  std::vector<Tensor> tensors;
  std::vector<std::string> files;
  std::vector<std::string> names;
  std::vector<Series> series;
  RuntimeProfile runtime;
  MemoryProfile memory;
  Stepping stepping;
  std::vector<BufferArray> arrays;
  CheckpointExtras extras;
  /// Of all that the byte ranges of the plan's file ops rest on; empty if it has none.
  std::string source_digest;
  /// Why the kernels can only wait out their time; empty if they can do their arithmetic.
  std::string timed_only;
  /// The tensors of the sources that the plan leaves out.
  std::vector<std::string> unused;
  /// Empty, or for each op of the step, how many times the executor runs it back to back. Its time is their mean.
  std::vector<std::int32_t> repeats;

  Rank ranks() const { return static_cast<Rank>(program_of_rank.size()); }
  const Program& program_of(Rank rank) const { return programs[program_of_rank[rank]]; }
  /// Whether a step changes what the next one starts from.
  bool has_state() const;
  GroupId add_group(Group group);
  NameId add_name(std::string name);
};

std::string_view name_of(CollectiveKind kind);
std::string_view name_of(BufferKind kind);
std::string_view name_of(Phase phase);
std::string_view name_of(Section section);
/// The op in a word: all_gather, exchange, copy, a kernel's name, ...
std::string_view kind_of(const Op& op);

}  // namespace meshwright
