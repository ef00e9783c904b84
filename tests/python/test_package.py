"""The installed wheel, as a user has it. `./dev python` builds it first."""

# The linter has neither pytest nor PyTorch.
# mypy: allow-untyped-decorators, allow-subclassing-any

import csv
import fcntl
import json
import os
import pickle
import pty
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import meshwright as mw
import pytest

ROOT = Path(__file__).resolve().parents[2]
SMALL: dict[str, Any] = {"model": "gpt2", "batch": {"global": 8, "seq": 128}, "parallel": {"dp": 2}}
RESHARD = {"shape": [5, 8], "mesh": 2, "src": "S0", "dst": "S1"}
LONG_SEARCH: dict[str, Any] = {"model": "llama-3.2-1b", "gpus": 8, "batch": {"global": 64, "seq": 1024}}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("MESHWRIGHT_DB", str(tmp_path / "runs.db"))


def command(*words: str) -> Any:
    done = subprocess.run([sys.executable, "-m", "meshwright", *words, "--json"], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def traced(kind: str = "elementwise") -> dict[str, Any]:
    """A model as `describe` writes it."""
    kernels = [{"name": "norm", "kind": kind, "bytes": 1e11}]
    passes = dict.fromkeys(("forward", "backward_input", "backward_weight"), kernels)
    return {"name": "net", "seq": 128, "layers": [{"name": "a", "parameters": 8, "output": [8], "kernels": passes}]}


def timeless(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in ("wall_s", "plan_s")}


@pytest.mark.parametrize("example", ["all-gather", "tiny-training", "swap-axes"])
def test_answers_are_those_of_the_command(example: str) -> None:
    assert timeless(mw.sim(example).to_dict()) == timeless(command("sim", example, "--no-store"))
    assert timeless(mw.plan(example).to_dict()) == timeless(command("plan", example))


def test_keywords_merge_as_overrides_do() -> None:
    merged = mw.plan("llama-70b", parallel={"tp": 4, "dp": 16}, cluster={"nic": {"count": 4}}, **{"batch.micro": 2})
    typed = command("plan", "llama-70b", "parallel.tp=4", "parallel.dp=16", "cluster.nic.count=4", "batch.micro=2")
    assert merged.plan_hash == typed["plan_hash"]
    assert merged.layout["parallel"]["pp"] == mw.plan("llama-70b").layout["parallel"]["pp"] > 1


def test_a_job_is_a_dict_a_path_or_a_saved_plan(tmp_path: Path) -> None:
    (tmp_path / "job é.json").write_text(json.dumps(SMALL))
    planned = mw.plan(SMALL, output=tmp_path / "plan.json")
    assert mw.sim(tmp_path / "job é.json").plan_hash == mw.sim("plan.json").plan_hash == planned.plan_hash
    assert mw.sim(**SMALL).plan_hash == planned.plan_hash
    with pytest.raises(mw.InputError, match="a saved plan is fixed"):
        mw.sim("plan.json", parallel={"dp": 4})


def test_results_are_plain_objects() -> None:
    result = mw.sim(SMALL, vs={"parallel": {"dp": 4}})
    assert result.fits is True and result.remedy is None
    assert sum(result.breakdown.values()) == pytest.approx(result.time_s)
    assert result.vs.ranks == 4 and result.vs.changes == ["parallel.dp=4"]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert "Predicted time" in repr(result)
    with pytest.raises(AttributeError, match="did you mean 'time_s'"):
        _ = result.times_s


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"parallel": {"tp": 5}}, "parallel.tp"),
        ({"batch": {"mikro": 1}}, "batch.mikro"),
        ({"cluster": object()}, "cluster"),
        ({"batch": {"micro": 2**70}}, "batch.micro"),
    ],
)
def test_errors_name_the_key(keys: dict[str, Any], key: str) -> None:
    with pytest.raises(mw.InputError) as raised:
        mw.sim(SMALL, **keys)
    assert raised.value.key == key
    assert pickle.loads(pickle.dumps(raised.value)).key == key


def test_a_sweep_is_its_simulations_and_keeps_what_is_invalid() -> None:
    swept = mw.sweep(SMALL, {"parallel.tp": [1, 5], "batch.micro": range(1, 3)}, output="rows.csv")
    frame = swept.to_pandas()
    assert list(frame["parallel.tp"]) == [1, 1, 5, 5] and list(frame["valid"]) == [True, True, False, False]
    assert frame["reason"][2].startswith("parallel.tp")
    for row in swept.rows[:2]:
        alone = mw.sim(SMALL, batch={"micro": row["batch.micro"]})
        assert (row.time_s, row.peak_bytes) == (alone.time_s, alone.peak_bytes)
    with open("rows.csv", newline="") as file:
        assert [row["reason"] for row in csv.DictReader(file)] == [row.get("reason", "") for row in swept]
    Path("job.json").write_text(json.dumps(SMALL))
    assert command("sweep", "job.json", "--vary", "parallel.tp=1,5", "batch.micro=[1,2]")["rows"] == swept.rows


def test_a_sweep_takes_maps_and_described_models_as_values() -> None:
    swept = mw.sweep({"model": "gpt2"}, {"parallel": [{"tp": 2}, {"dp": 3}]})
    assert [row.ranks for row in swept] == [2, 3]
    assert [row.model for row in mw.sweep({"gpus": 2}, {"model": [traced(), "gpt2"]}) if row.valid] == ["net", "gpt2"]


def test_a_traced_model_pays_its_frameworks_rate_for_fused_kernels_alone() -> None:
    def compute_s(kind: str, traffic: float) -> float:
        framework = {"preset": "fsdp", "elementwise_traffic": traffic}
        return float(mw.sim(model=traced(kind), framework=framework).breakdown["compute"])

    assert compute_s("elementwise", 3) == pytest.approx(3 * compute_s("memory", 3), rel=0.01)
    assert compute_s("memory", 1) == compute_s("memory", 3) == compute_s("elementwise", 1)


def test_a_traced_model_keeps_its_sequence() -> None:
    assert mw.plan(model=traced()).layout["batch"]["seq"] == 128
    with pytest.raises(mw.InputError, match="described at 128 tokens") as raised:
        mw.sim(model=traced(), batch={"seq": 256})
    assert raised.value.key == "batch.seq"


def test_the_winner_of_a_search_simulates_and_exports() -> None:
    found = mw.search(model="gpt2", gpus=2, batch={"global": 4, "seq": 128}, top=3)
    assert len(found.to_pandas()) == 3
    assert mw.sim(found.best[0].job).time_s == found.best[0].time_s
    assert "--tensor-model-parallel-size" in mw.export(found.best[0].job, to="megatron").text


def test_a_checked_run_is_stored_and_compared() -> None:
    result = mw.run(RESHARD, check=True, backend="cpu", label="mine")
    assert result.check == "passed"
    assert mw.compare("mine").second_id == result.run_id == mw.runs(mode="executed").runs[0].id
    with pytest.raises(mw.InputError, match="did you mean label"):
        mw.runs(lable="mine")


def test_ctrl_c_cancels_and_leaves_the_package_working() -> None:
    def press(*_: object) -> None:
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start with it ignored
    with pytest.raises(KeyboardInterrupt):
        mw.search(LONG_SEARCH, no_prune=True, progress=press)  # minutes, if it went on
    with pytest.raises(KeyboardInterrupt):
        mw.run(RESHARD, iters=1_000_000, backend="cpu", progress=press)
    assert mw.run(RESHARD, check=True, backend="cpu").check == "passed"


def test_a_terminal_gets_a_bar_that_fits_and_ctrl_c_ends_the_call() -> None:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
    program = "import signal, meshwright; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += "meshwright.sweep('llama-70b', {'batch.seq': range(1, 8000)})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while shown.count(b"\r") < 2:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    os.close(ours)
    bar = shown.split(b"\r")[1].removeprefix(b"\033[K")
    assert bar.startswith(b"[") and len(bar) == 39


def test_other_threads_run_during_a_call() -> None:
    ticks: list[None] = []
    stop = threading.Event()

    def tick() -> None:
        while not stop.is_set():
            ticks.append(time.sleep(0.001))  # type: ignore[func-returns-value]

    def count(*_: object) -> None:
        raise TimeoutError(len(ticks))

    # A thread that waits for the GIL takes it only after the switch interval.
    interval = sys.getswitchinterval()
    thread = threading.Thread(target=tick)
    thread.start()
    sys.setswitchinterval(100)
    try:
        ticks.clear()
        with pytest.raises(TimeoutError) as raised:
            mw.search(LONG_SEARCH, no_prune=True, progress=count)
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        thread.join()
    assert raised.value.args[0] > 0


def test_notebooks_get_pictures_in_which_text_stays_text() -> None:
    shown = mw.sweep(SMALL, {"name": ["<script>&"]})._repr_html_() + mw.sim(SMALL, name="<script>")._repr_html_()
    page = ElementTree.fromstring(f"<div>{shown}</div>")
    assert len(page.findall(".//{http://www.w3.org/2000/svg}svg")) == 3
    assert page.find(".//script") is None and "<script>&" in "".join(page.itertext())


def test_the_stubs_give_each_key_its_type(tmp_path: Path) -> None:
    from mypy import api

    program = "import meshwright as mw\nreveal_type(mw.sim('x').time_s)\nreveal_type(mw.search('x').best[0].peak_bytes)"
    report, _, status = api.run(["--strict", "--cache-dir", str(tmp_path), "-c", program])
    assert status == 0 and '"builtins.float"' in report and '"builtins.int"' in report, report


def test_the_example_notebook_runs() -> None:
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/notebook/tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("<svg" in page for page in shown) >= 3
