"""Times meshwright and HolisticTraceAnalysis on one made-up trace, each as a whole process, and compares answers.

The trace has the layout, the fields and the mix of events that PyTorch 2's profiler writes for a GPU job.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRACE_BYTES = 10**9
KERNELS_A_STEP = 20_000
KERNELS = (
    (
        "aten::mm",
        "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_kernel__5x_cublas",
        310,
    ),
    (
        "aten::add",
        "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<c10::BFloat16> >(int)",
        21,
    ),
    (
        "aten::_flash_attention_forward",
        "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128, 64> >()",
        240,
    ),
    (
        "aten::mul",
        "void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl<MulFunctor<float> > >(int)",
        17,
    ),
    ("c10d::allreduce_", "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", 150),
)
ARROW = '  {{\n    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {:.3f}, "cat": "ac2g", "name": "ac2g"\n  }},\n'
LOAD = """
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.process_time()
trace = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True).t
seconds = time.process_time() - began
events = trace.get_trace(0)
print(seconds, events[events["stream"] == 7]["dur"].sum() / 1e6)
"""


def event(category: str, name: str, track: tuple[int, int], start: float, length: float, arguments: str) -> str:
    return f"""  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {track[0]}, "tid": {track[1]},
    "ts": {start:.3f}, "dur": {length:.3f},
    "args": {{
      {arguments}
    }}
  }},
"""


def launch(number: int, now: float) -> tuple[str, float]:
    """An operator with two inside it, its launch, its kernel and the arrow between those; and how long it all takes."""
    operator, kernel, length = KERNELS[number % len(KERNELS)]
    host, stream = (4037, 4037), 20 if kernel.startswith("nccl") else 7
    own = f'"External id": {number}, "Record function id": 0, "Sequence number": {number}, "Ev Idx": {number}'
    shapes = f'{own}, "Input Dims": [[8192, 4096], [4096, 14336]], "Input type": ["c10::BFloat16", "c10::BFloat16"]'
    details = (
        f'"External id": {number}, "queued": 0, "device": 0, "context": 1, "stream": {stream}, "correlation": {number},'
        ' "registers per thread": 168, "shared memory": 231424, "blocks per SM": 1.000000, "warps per SM": 12.000000,'
        ' "grid": [2, 66, 1], "block": [384, 1, 1], "est. achieved occupancy %": 0'
    )
    text = (
        event("cpu_op", operator, host, now, 12, shapes)
        + event("cpu_op", "aten::empty", host, now + 1, 1, own)
        + event("cpu_op", "aten::as_strided", host, now + 3, 1, shapes)
        + event("cuda_runtime", "cudaLaunchKernel", host, now + 5, 4, f'"cbid": 211, "correlation": {number}')
        + ARROW.format("s", number, *host, now + 5)
        + event("kernel", kernel, (0, stream), now + 10, length, details)
        + ARROW.format("f", number, 0, stream, now + 10)
    )
    return text, length + 1


def write_trace(path: Path) -> None:
    with path.open("w") as file:
        file.write('{\n  "schemaVersion": 1,\n  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 8},\n')
        file.write('  "traceEvents": [\n')
        now, step = 4458676416788.0, 0
        while file.tell() < TRACE_BYTES:
            began, step = now, step + 1
            for index in range(KERNELS_A_STEP):
                text, length = launch(step * KERNELS_A_STEP + index, now)
                file.write(text)
                now += length
            file.write(
                event("user_annotation", f"ProfilerStep#{step}", (4037, 4037), began, now - began, '"Ev Idx": 0')
            )
        file.write(f'  {{"ph": "i", "s": "g", "name": "Record Window End", "pid": "", "tid": "", "ts": {now}}}')
        file.write("\n  ]\n}\n")


def run(command: list[str]) -> tuple[str, float, float, float]:
    """Its output, its time by the clock and on the processor, and its peak memory in GB."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return output, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main(meshwright: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "rank0.json")
        write_trace(trace)
        output, wall, ours, memory = run([meshwright, "import", str(trace), "--json", "--db", f"{folder}/runs.db"])
        print(f"{trace.stat().st_size / 1e9:.2f} GB, read, explained and stored in {wall:.1f} s (at most 10)")
        print(f"meshwright: {ours:.2f} s of processor time, {memory:.2f} GB of memory (at most 1)", flush=True)
        loaded, _, _, their_memory = run([sys.executable, "-c", LOAD, folder])
    theirs, their_compute = map(float, loaded.split()[-2:])
    print(f"HolisticTraceAnalysis: {theirs:.1f} s of processor time after its imports, {their_memory:.1f} GB")
    print(f"its time over ours: {theirs / ours:.0f} (at least 10)")
    print(f"compute: {json.loads(output)['by_rank'][0]['compute_s']:.3f} s by ours, {their_compute:.3f} s by its")


if __name__ == "__main__":
    main(*sys.argv[1:])
