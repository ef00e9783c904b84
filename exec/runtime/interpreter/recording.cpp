#include "exec/runtime/interpreter/recording.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <map>

#include "exec/runtime/interpreter/actions.h"
#include "model/plan/arrays.h"
#include "model/plan/memory.h"

namespace meshwright {
namespace {

class SilentLine final : public RankLine {
 public:
  explicit SilentLine(Rank own) : rank_(own) {}

  Rank rank() const override { return rank_; }
  std::vector<Value> all_gather(const std::vector<Rank>& /*ranks*/, Value /*mine*/) override { return {}; }
  void progress() override {}
  void check() const override {}
  void set_doing(std::string /*doing*/) override {}

 private:
  Rank rank_;
};

/// The back end's context. Its memory is addresses with nothing behind them.
struct Recorder {
  struct Task {
    MwCopy copy;
    std::vector<MwMove> moves;
    std::vector<std::vector<MwAxis>> axes;
  };

  std::vector<std::pair<void*, std::int64_t>> reserved;
  std::deque<Task> tasks;
  std::deque<std::vector<Rank>> communicators;
};

/// Its one stream.
struct Notes {
  RecordedStep step;
  std::map<const std::byte*, std::int32_t> array_at;
  OpIndex op = 0;

  std::optional<RecordedStep::Place> place_of(const void* pointer) const {
    if (pointer == nullptr) return std::nullopt;
    const auto* byte = static_cast<const std::byte*>(pointer);
    const auto& [start, array] = *std::prev(array_at.upper_bound(byte));
    return RecordedStep::Place{array, byte - start};
  }
};

template <typename Ours>
Ours& as(void* handle) {
  return *static_cast<Ours*>(handle);
}

std::string type_name(MwDType dtype) { return std::string(name_of(static_cast<DType>(dtype))); }

std::optional<std::string> reduction_name(MwReduction reduction) {
  if (reduction == MW_NO_REDUCTION) return std::nullopt;
  return std::string(name_of(static_cast<Reduction>(reduction)));
}

MwStatus launch(MwContext* /*context*/, MwTask* task, MwStream* stream) {
  const auto& [copy, moves, axes] = as<Recorder::Task>(task);
  auto& notes = as<Notes>(stream);
  RecordedStep::Call call{.op = notes.op,
                          .kind = "copy",
                          .from_dtype = type_name(copy.from_dtype),
                          .to_dtype = type_name(copy.to_dtype),
                          .reduction = reduction_name(copy.combine),
                          .fill = copy.fills != 0 ? std::optional(copy.fill) : std::nullopt,
                          .multiply = copy.multiply,
                          .divide = copy.divide};
  for (std::size_t i = 0; i < moves.size(); ++i) {
    RecordedStep::Box box{notes.place_of(moves[i].from), *notes.place_of(moves[i].to)};
    const auto add = [&](const MwAxis& axis) {
      box.shape.push_back(axis.count);
      box.from_strides.push_back(axis.from_stride);
      box.to_strides.push_back(axis.to_stride);
    };
    std::ranges::for_each(axes[i], add);
    add({moves[i].run, 1, 1});
    call.boxes.push_back(std::move(box));
  }
  notes.step.calls.push_back(std::move(call));
  return MW_OK;
}

MwStatus collective(MwContext* /*context*/, MwCommunicator* members, const MwCollective* op, MwStream* stream) {
  auto& notes = as<Notes>(stream);
  notes.step.calls.push_back({.op = notes.op,
                              .kind = std::string(name_of(static_cast<CollectiveKind>(op->kind))),
                              .from_dtype = type_name(op->dtype),
                              .to_dtype = type_name(op->dtype),
                              .reduction = reduction_name(op->reduction),
                              .members = as<std::vector<Rank>>(members),
                              .from = notes.place_of(op->from),
                              .to = notes.place_of(op->to),
                              .count = op->count,
                              .root = op->root});
  return MW_OK;
}

MwStatus exchange(MwContext* /*context*/, MwCommunicator* members, const MwExchange* op, MwStream* stream) {
  auto& notes = as<Notes>(stream);
  const auto messages = [&](const MwTransfer* first, std::int64_t count) {
    std::vector<RecordedStep::Message> list;
    for (const MwTransfer* transfer = first; transfer != first + count; ++transfer)
      list.push_back(
          {as<std::vector<Rank>>(members)[transfer->peer], *notes.place_of(transfer->data), transfer->bytes});
    return list;
  };
  notes.step.calls.push_back({.op = notes.op,
                              .kind = "exchange",
                              .sends = messages(op->sends, op->send_count),
                              .receives = messages(op->receives, op->receive_count)});
  return MW_OK;
}

MwBackend recording_backend() {
  MwBackend calls{.launch = launch, .collective = collective, .exchange = exchange};
  calls.last_error = [] { return "the plan's addresses cannot be reserved"; };
  calls.open = [](const MwContextOptions*, MwContext** context) {
    *context = reinterpret_cast<MwContext*>(new Recorder);
    return MW_OK;
  };
  calls.abort = [](MwContext*) {};
  calls.close = [](MwContext* context) {
    const std::unique_ptr<Recorder> recorder(&as<Recorder>(context));
    for (const auto& [start, bytes] : recorder->reserved) munmap(start, bytes);
    return MW_OK;
  };
  calls.allocate = [](MwContext* context, MwSpace, std::int64_t bytes, void** memory) {
    *memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*memory == MAP_FAILED) return MW_ERROR;
    as<Recorder>(context).reserved.emplace_back(*memory, bytes);
    return MW_OK;
  };
  calls.prepare_copy = [](MwContext* context, const MwCopy* copy, MwTask** handle) {
    Recorder::Task task{*copy, {copy->moves, copy->moves + copy->move_count}};
    for (const MwMove& move : task.moves) task.axes.emplace_back(move.axes, move.axes + move.axis_count);
    *handle = reinterpret_cast<MwTask*>(&as<Recorder>(context).tasks.emplace_back(std::move(task)));
    return MW_OK;
  };
  calls.create_communicator = [](MwContext* context, const MwMeeting* meeting, MwCommunicator** handle) {
    *handle = reinterpret_cast<MwCommunicator*>(
        &as<Recorder>(context).communicators.emplace_back(meeting->ranks, meeting->ranks + meeting->size));
    return MW_OK;
  };
  return calls;
}

void require_recordable(const RankProgram& program) {
  const Program& flat = program.flat;
  const auto moves_data = [](const Op& op) {
    return !op.condition && !std::holds_alternative<Kernel>(op.action) &&
           !std::holds_alternative<FileAccess>(op.action);
  };
  if (!flat.ops(Section::kSetup).empty() || !flat.ops(Section::kFinish).empty() ||
      !std::ranges::all_of(flat.ops(), moves_data) || program.arena.bytes[static_cast<int>(Space::kHost)] > 0) {
    throw InputError("only a plan that moves tensors runs on the caller's ranks, and this is a {} job",
                     program.plan.kind);
  }
  if (!program.plan.series.empty()) throw InputError("series: the caller's tensors lie apart; give series=false");
}

void list_arrays(const RankProgram& program, const RankMemory& memory, Notes& notes) {
  const Program& flat = program.flat;
  const auto add = [&](const std::byte* start, RecordedStep::Array array) {
    if (array.bytes > 0) notes.array_at[start] = static_cast<std::int32_t>(notes.step.arrays.size());
    notes.step.arrays.push_back(std::move(array));
  };
  std::map<BufferId, BoundRegion> bound;
  for (BoundRegion& region :
       bound_regions(program.plan, program.membership, program.rank, {Binding::Role::kInput, Binding::Role::kOutput}))
    bound.try_emplace(region.binding->at.buffer, std::move(region));
  for (BufferId id = 0; id < std::ssize(flat.buffers); ++id) {
    if (flat.buffers[id].lifetime != Lifetime::kPersistent) continue;
    RecordedStep::Array array{flat.buffers[id].name, flat.buffers[id].bytes};
    if (const auto found = bound.find(id); found != bound.end()) {
      const Binding& binding = *found->second.binding;
      const auto fused = array_holding(program.plan, program.plan.program_of(program.rank), binding);
      array.dtype = name_of(binding.dtype);
      array.shape = fused ? fused->shape : local_shape(found->second.region);
    }
    add(memory.pointer({id}), std::move(array));
  }
  const std::byte *first = nullptr, *end = nullptr;
  for (const Allocation& life : allocations(flat)) {
    if (flat.buffers[life.buffer].bytes == 0) continue;
    const std::byte* start = memory.pointer({life.buffer}, Section::kStep);
    first = first == nullptr ? start : std::min(first, start);
    end = std::max(end, start + flat.buffers[life.buffer].bytes);
  }
  add(first, {"", end - first});
}

}  // namespace

RecordedStep record_step(const Plan& plan, Rank rank) {
  const RankProgram program(plan, rank);
  require_recordable(program);
  const MwBackend calls = recording_backend();
  SilentLine line(rank);
  BackendContext context({.calls = &calls, .devices = {{}}}, {.rank = rank, .ranks = plan.ranks()}, line);
  const RankMemory memory(program, context);
  Notes notes{{.ops = std::ssize(program.flat.ops())}};
  list_arrays(program, memory, notes);
  // No plan deadlocks in host order, so one stream serves for all of them.
  Actions actions(program, memory, context);
  for (const Op& op : program.flat.ops()) {
    if (const Actions::Action action = actions.prepare(op, Section::kStep, std::nullopt))
      action(reinterpret_cast<MwStream*>(&notes));
    ++notes.op;
  }
  return std::move(notes.step);
}

}  // namespace meshwright
