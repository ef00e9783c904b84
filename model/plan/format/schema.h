#pragma once

#include <array>
#include <string_view>

#include "model/plan/plan.h"

/// The saved form of every struct in a plan, stated once for the writer, the reader and the hash. A field at its
/// default is left out, so adding one changes no saved plan and no hash. Neither may a default ever change.
namespace meshwright::schema {

template <typename Struct>
struct Of {};

/// Marks a field that the hash leaves out, as it does not change what is executed.
struct Unhashed {};

/// Small, numerous structs are saved as arrays of their fields, without trailing defaults.
template <typename Struct>
inline constexpr bool kAsArray =
    std::is_same_v<Struct, Address> || std::is_same_v<Struct, Index> || std::is_same_v<Struct, Interval> ||
    std::is_same_v<Struct, Move::Axis> || std::is_same_v<Struct, Move> || std::is_same_v<Struct, Transfer> ||
    std::is_same_v<Struct, Operand> || std::is_same_v<Struct, Shift::Term> || std::is_same_v<Struct, FileAccess::Range>;

/// The key under which an op holds each alternative of Op::action.
inline constexpr std::array<std::string_view, std::variant_size_v<decltype(Op::action)>> kActionNames = {
    "copy", "collective", "exchange", "kernel", "file", "call", "mark"};

// clang-format off
constexpr std::string_view names(DType) {
  return "float32 float64 float16 bfloat16 float8_e4m3 float8_e5m2 int64 int32 int8 uint8 bool int16";
}
constexpr std::string_view names(Reduction) { return "sum max min avg prod"; }
constexpr std::string_view names(CollectiveKind) { return "all_reduce all_gather reduce_scatter all_to_all broadcast reduce"; }
constexpr std::string_view names(Access) { return "read write update"; }
constexpr std::string_view names(Work::Kind) { return "memory matmul attention"; }
constexpr std::string_view names(Phase) { return "none forward backward backward_input backward_weight recompute optimizer"; }
constexpr std::string_view names(Allocator) { return "exact caching expandable"; }
constexpr std::string_view names(Space) { return "device host"; }
constexpr std::string_view names(BufferKind) { return "input output scratch parameter gradient optimizer activation"; }
constexpr std::string_view names(Lifetime) { return "persistent transient local argument"; }
constexpr std::string_view names(Tensor::Fill) { return "pattern constant normal uniform"; }
constexpr std::string_view names(Binding::Role) { return "input output state step_input step_output"; }

void fields(Of<Address>, auto&& f) { f("buffer", &Address::buffer); f("offset", &Address::offset); f("shift", &Address::shift); }
void fields(Of<Index>, auto&& f) { f("value", &Index::value); f("shift", &Index::shift); }
void fields(Of<Interval>, auto&& f) { f("start", &Interval::start); f("size", &Interval::size); }
void fields(Of<Move::Axis>, auto&& f) {
  f("count", &Move::Axis::count); f("from_stride", &Move::Axis::from_stride); f("to_stride", &Move::Axis::to_stride);
}
void fields(Of<Move>, auto&& f) { f("from", &Move::from); f("to", &Move::to); f("run", &Move::run); f("axes", &Move::axes); }
void fields(Of<Copy>, auto&& f) {
  f("from_dtype", &Copy::from_dtype); f("to_dtype", &Copy::to_dtype); f("combine", &Copy::combine); f("fill", &Copy::fill);
  f("multiply", &Copy::multiply); f("divide", &Copy::divide); f("moves", &Copy::moves);
}
void fields(Of<Ragged>, auto&& f) {
  f("sent", &Ragged::sent); f("received", &Ragged::received); f("entries", &Ragged::entries); f("row", &Ragged::row);
  f("from_rows", &Ragged::from_rows); f("to_rows", &Ragged::to_rows);
}
void fields(Of<Collective>, auto&& f) {
  f("kind", &Collective::kind); f("group", &Collective::group); f("from", &Collective::from); f("to", &Collective::to);
  f("count", &Collective::count); f("dtype", &Collective::dtype); f("reduction", &Collective::reduction);
  f("root", &Collective::root); f("ragged", &Collective::ragged); f("time_share", &Collective::time_share);
}
void fields(Of<Transfer>, auto&& f) { f("peer", &Transfer::peer); f("at", &Transfer::at); f("bytes", &Transfer::bytes); }
void fields(Of<Exchange>, auto&& f) {
  f("group", &Exchange::group); f("relative", &Exchange::relative); f("delay_s", &Exchange::delay_s); f("start_s", &Exchange::start_s);
  f("sends", &Exchange::sends); f("receives", &Exchange::receives);
}
void fields(Of<Operand>, auto&& f) {
  f("at", &Operand::at); f("bytes", &Operand::bytes); f("dtype", &Operand::dtype); f("access", &Operand::access);
  f("sizes", &Operand::sizes);
}
void fields(Of<Work>, auto&& f) {
  f("kind", &Work::kind); f("dtype", &Work::dtype); f("flops", &Work::flops); f("bytes", &Work::bytes);
  f("batch", &Work::batch); f("m", &Work::m); f("n", &Work::n); f("k", &Work::k); f("seconds", &Work::seconds);
  f("slowdown", &Work::slowdown); f("launches", &Work::launches);
}
void fields(Of<Kernel>, auto&& f) {
  f("name", &Kernel::name); f("operands", &Kernel::operands); f("integers", &Kernel::integers);
  f("reals", &Kernel::reals); f("work", &Kernel::work);
}
void fields(Of<FileAccess::Range>, auto&& f) {
  f("file_offset", &FileAccess::Range::file_offset); f("at", &FileAccess::Range::at); f("bytes", &FileAccess::Range::bytes);
}
void fields(Of<FileAccess>, auto&& f) { f("file", &FileAccess::file); f("write", &FileAccess::write); f("ranges", &FileAccess::ranges); }
void fields(Of<Call>, auto&& f) { f("routine", &Call::routine); f("arguments", &Call::arguments); }
void fields(Of<Mark>, auto&& f) { f("keeps", &Mark::keeps); }
void fields(Of<Label>, auto&& f) {
  f("name", &Label::name); f("stage", &Label::stage); f("microbatch", &Label::microbatch); f("phase", &Label::phase);
  f("microbatch_offset", &Label::microbatch_offset);
}
void fields(Of<Op>, auto&& f) {
  f("do", &Op::action); f("stream", &Op::stream); f("waits", &Op::waits); f("label", &Op::label);
  f("condition", &Op::condition);
}
void fields(Of<Buffer>, auto&& f) {
  f("name", &Buffer::name, Unhashed{}); f("bytes", &Buffer::bytes); f("kind", &Buffer::kind);
  f("lifetime", &Buffer::lifetime); f("space", &Buffer::space); f("series", &Buffer::series);
}
void fields(Of<Shift::Term>, auto&& f) { f("group", &Shift::Term::group); f("stride", &Shift::Term::stride); }
void fields(Of<Shift>, auto&& f) { f("terms", &Shift::terms); }
void fields(Of<Tensor>, auto&& f) {
  f("name", &Tensor::name); f("shape", &Tensor::shape); f("source", &Tensor::source, Unhashed{});
  f("fill", &Tensor::fill); f("parameter", &Tensor::parameter); f("stored_name", &Tensor::stored_name);
}
void fields(Of<Binding>, auto&& f) {
  f("tensor", &Binding::tensor); f("role", &Binding::role); f("dtype", &Binding::dtype); f("at", &Binding::at);
  f("region", &Binding::region); f("region_shifts", &Binding::region_shifts); f("clipped", &Binding::clipped);
  f("term", &Binding::term); f("terms", &Binding::terms); f("reduction", &Binding::reduction);
  f("tensor_shift", &Binding::tensor_shift);
}
void fields(Of<Routine>, auto&& f) {
  f("name", &Routine::name, Unhashed{}); f("parameters", &Routine::parameters); f("ops", &Routine::ops);
}
void fields(Of<Program>, auto&& f) {
  f("buffers", &Program::buffers); f("shifts", &Program::shifts); f("bindings", &Program::bindings);
  f("routines", &Program::routines); f("sections", &Program::sections);
}
void fields(Of<Group>, auto&& f) {
  f("name", &Group::name, Unhashed{}); f("lists", &Group::lists); f("network_slowdown", &Group::network_slowdown);
}
void fields(Of<RuntimeProfile>, auto&& f) {
  f("launch_s", &RuntimeProfile::launch_s); f("kernel_slowdown", &RuntimeProfile::kernel_slowdown);
  f("bare", &RuntimeProfile::bare); f("launch_order", &RuntimeProfile::launch_order);
  f("segment_nodes", &RuntimeProfile::segment_nodes);
}
void fields(Of<MemoryProfile>, auto&& f) {
  f("fragmentation", &MemoryProfile::fragmentation); f("overhead_bytes", &MemoryProfile::overhead_bytes);
  f("cached_bytes", &MemoryProfile::cached_bytes); f("programs_per_stage", &MemoryProfile::programs_per_stage);
  f("allocator", &MemoryProfile::allocator);
}
void fields(Of<Stepping>, auto&& f) {
  f("first_step", &Stepping::first_step); f("steps", &Stepping::steps); f("input_steps", &Stepping::input_steps, Unhashed{});
}
void fields(Of<Series>, auto&& f) { f("tensor_steps", &Series::tensor_steps); f("names", &Series::names); }
void fields(Of<BufferArray>, auto&& f) { f("buffer", &BufferArray::buffer); f("inner_shape", &BufferArray::inner_shape); }
void fields(Of<CheckpointExtras::Document>, auto&& f) {
  f("name", &CheckpointExtras::Document::name); f("content", &CheckpointExtras::Document::content, Unhashed{});
}
void fields(Of<CheckpointExtras::Item>, auto&& f) {
  f("name", &CheckpointExtras::Item::name); f("stored_name", &CheckpointExtras::Item::stored_name);
}
void fields(Of<CheckpointExtras>, auto&& f) { f("documents", &CheckpointExtras::documents); f("items", &CheckpointExtras::items); }
void fields(Of<Plan>, auto&& f) {
  f("kind", &Plan::kind); f("job", &Plan::job, Unhashed{}); f("description", &Plan::description, Unhashed{});
  f("program_of_rank", &Plan::program_of_rank); f("groups", &Plan::groups); f("tensors", &Plan::tensors);
  f("files", &Plan::files, Unhashed{}); f("names", &Plan::names, Unhashed{}); f("runtime", &Plan::runtime);
  f("memory", &Plan::memory); f("stepping", &Plan::stepping); f("arrays", &Plan::arrays); f("extras", &Plan::extras);
  f("source_digest", &Plan::source_digest); f("timed_only", &Plan::timed_only, Unhashed{});
  f("unused", &Plan::unused, Unhashed{}); f("series", &Plan::series); f("repeats", &Plan::repeats, Unhashed{});
  f("programs", &Plan::programs);
}
// clang-format on

inline constexpr std::string_view kFormatKey = "meshwright_plan";

}  // namespace meshwright::schema
