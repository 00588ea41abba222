"""Real processes, really killed. A disturbed run must end with an undisturbed one's numbers."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pandas as pd
import psutil
import pytest

from bayes_fl import InputError, Problem, sample
from evaluation import load_results, run
from evaluation.store import Store

PROBLEM = """
seeds = 3
figures = []
optimum = "theory"
[problem]
d = 40
k = 20
n = [700, 900, 1100, 1300]
noise_var = 0.05
"""
LOGGED = '[[methods]]\nname = "mine:Logged"\npause = 0.1\n'
CONFIG = PROBLEM + LOGGED
FULL = f"""{CONFIG}
[[methods]]
name = "mclmc"
start = "guided"
budget = 200
seeds = 2
problem = {{ n = 700 }}
[[methods]]
name = "adam"
epochs = 3
seeds = 2
problem = {{ n = 700 }}
"""
SMALL = PROBLEM.replace("seeds = 3", "seeds = 1").replace("[700, 900, 1100, 1300]", "100")
RUN = ("run", "config.toml", "--out", "out")

# Dask finds its own address by pointing a socket at a public one. These processes must not.
LOOPBACK_ONLY = """
import sys
def refuse(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        if arguments[1][0] != "127.0.0.1":
            raise OSError("only 127.0.0.1 is allowed")
sys.addaudithook(refuse)
"""


def numbers(out):
    table = load_results(out).drop(columns=["seconds", "compile_seconds"])
    return table.sort_values("key", ignore_index=True)


def stamps(out):
    """Identifies each record's last write."""
    return {
        path.name: (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in out.glob("cells/*.json")
    }


def fits(folder):
    return (folder / "fits.log").read_text().splitlines() if (folder / "fits.log").exists() else []


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def started(arguments, folder):
    # A shell's background job ignores SIGINT, and children inherit that. A handler gives them the
    # default instead.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = subprocess.Popen(
            arguments, cwd=folder, start_new_session=True, stderr=subprocess.PIPE, text=True
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture(scope="module")
def made_once():
    return {}


@pytest.fixture
def serial(made_once, folder, in_folder, without_curves):
    """The folder of a run of the full config on one worker."""
    if not made_once:
        (folder / "full.toml").write_text(FULL)
        run("full.toml", "serial", jobs=1)
        (folder / "fits.log").unlink()
        made_once["serial"] = folder / "serial"
    return made_once["serial"]


@pytest.fixture
def assert_undisturbed(folder, serial):
    """Compares `out` with the serial run."""
    (folder / "config.toml").write_text(CONFIG)

    def check(rows=12):
        found = numbers(folder / "out")
        assert len(found) == rows and (found["status"] == "ok").all()
        expected = numbers(serial)
        expected = expected[expected["key"].isin(found["key"])].reset_index(drop=True)
        columns = ["key", "error", "error_se", "ratio", "half_gibbs_error", "gradients"]
        pd.testing.assert_frame_equal(found[columns], expected[columns], check_exact=True)

    return check


def test_two_jobs(folder, cli, assert_undisturbed):
    (folder / "config.toml").write_text(FULL)
    cli(*RUN, "--jobs", 2)
    assert_undisturbed(16)
    record = json.loads(next((folder / "out/cells").glob("*.json")).read_text())
    promised = {"format_version", "versions", "dtype", "device", "seconds", "compile_seconds"}
    assert promised <= set(record)
    assert len(list((folder / "out/posteriors").glob("*.nc"))) == 2
    assert not list(folder.glob("out/checkpoints/*"))


def test_output_to_a_file_and_errors_to_a_pipe(folder, executable):
    (folder / "config.toml").write_text(SMALL + LOGGED)
    with (folder / "printed.txt").open("w") as file:
        done = subprocess.run([executable, *RUN], cwd=folder, stdout=file, stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr
    assert "1 ok" in (folder / "printed.txt").read_text()


@pytest.mark.slow
def test_two_concurrent_shards(folder, executable, assert_undisturbed):
    (folder / "config.toml").write_text(FULL)
    shards = [[executable, *RUN, "--jobs", "1", "--shard", f"{part}/2"] for part in (1, 2)]
    with started(shards[0], folder) as first, started(shards[1], folder) as second:
        assert (first.wait(300), second.wait(300)) == (0, 0)
    assert_undisturbed(16)
    assert len(fits(folder)) == 12
    assert (pd.read_csv(folder / "out/results.csv")["status"] == "ok").all()


@pytest.mark.slow
def test_dask_with_a_killed_worker(folder, assert_undisturbed):
    def python(module, *arguments):
        return [
            sys.executable,
            "-c",
            f"{LOOPBACK_ONLY}\nfrom {module} import main; main()",
            *arguments,
        ]

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = python("distributed.cli.dask_worker", address, *local, "--nthreads", "1", "--no-nanny")
    (folder / "config.toml").write_text(FULL)
    with (
        started(python("distributed.cli.dask_scheduler", *local, "--port", port), folder),
        started(worker, folder) as first,
        started(worker, folder) as second,
        started(python("evaluation.cli", *RUN, "--scheduler", address), folder) as client,
    ):
        wait_until(lambda: fits(folder) or client.poll() is not None, 240)
        victim = psutil.Process(int(fits(folder)[-1].split()[0])).ppid()
        assert victim in (first.pid, second.pid)
        os.kill(victim, signal.SIGKILL)
        assert client.wait(300) == 0
        assert_undisturbed(16)

        # The worker that is left has run mine.py. It outlives a crash, and takes up an edit.
        (folder / "die").touch()
        (folder / "mine.py").write_text(
            (folder / "mine.py").read_text().replace("X @ self.slope", "0 * X[:, 0] + 50")
        )
        (folder / "config.toml").write_text(SMALL + LOGGED + 'fault = ["die", ""]')
        with started(python("evaluation.cli", *RUN, "--scheduler", address), folder) as again:
            assert again.wait(300) == 1
        table, (left,) = (
            load_results(folder / "out"),
            (one for one in (first, second) if one.pid != victim),
        )
        assert table["status"].tolist() == ["failed", "ok"] and table["error"][1] == pytest.approx(
            2500, rel=0.01
        )
        assert left.poll() is None
        wait_until(
            lambda: (
                not any(
                    "spawn_main" in str(one.cmdline())
                    for one in psutil.Process(left.pid).children()
                )
            ),
            30,
        )


@pytest.mark.slow
def test_sigkill_at_random_moments(folder, command, executable, assert_undisturbed):
    rng, finished = random.Random(0), {}
    for _ in range(3):
        before = len(fits(folder))
        with started([executable, *RUN, "--jobs", "1"], folder) as process:
            wait_until(lambda: len(fits(folder)) > before + 1)  # noqa: B023
            time.sleep(rng.uniform(0, 0.25))
            workers = psutil.Process(process.pid).children()
            process.kill()
            process.wait()
            wait_until(lambda: not any(map(is_alive, workers)), 30)  # noqa: B023
        assert finished.items() <= stamps(folder / "out").items()
        finished = stamps(folder / "out")
    assert 0 < len(finished) < 12
    assert "pending" in command("report", "out", cwd=folder).stdout
    before = len(fits(folder))
    command(*RUN, cwd=folder)
    assert len(fits(folder)) - before == 12 - len(finished)
    assert_undisturbed()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_ctrl_c_and_the_end_of_a_batch_job(number, folder, command, executable, assert_undisturbed):
    with started([executable, *RUN, "--jobs", "1"], folder) as process:
        wait_until(lambda: len(fits(folder)) > 2)
        os.killpg(process.pid, number)
        message = process.communicate(timeout=60)[1]
    assert (
        process.returncode == 130
        and "resumes" in message
        and "Traceback" not in message
        and "leaked" not in message
    )
    finished, before = stamps(folder / "out"), len(fits(folder))
    command(*RUN, cwd=folder)
    assert len(fits(folder)) - before == 12 - len(finished) < 12
    assert_undisturbed()


@pytest.mark.slow
def test_a_killed_worker(folder, executable, assert_undisturbed):
    with started([executable, *RUN, "--jobs", "2"], folder) as process:
        wait_until(lambda: fits(folder))
        os.kill(int(fits(folder)[0].split()[0]), signal.SIGKILL)
        assert process.wait(300) == 0
    assert len(fits(folder)) <= 13
    assert_undisturbed()


@pytest.mark.usefixtures("in_folder", "without_curves")
def test_failures_are_shown_stop_nothing_and_are_retried(folder, cli):
    (folder / "config.toml").write_text(SMALL + LOGGED + 'fault = ["", "raise", "die"]')
    for fault in ("raise", "die"):
        (folder / fault).touch()
    assert "told to <fail>" in cli(*RUN, "--jobs", 1, status=1).err
    assert pd.read_csv(folder / "out/results.csv")["status"].tolist() == ["ok", "failed", "failed"]
    report = (folder / "out/report.html").read_text()
    assert (
        "Traceback (most recent call last)" in report
        and "told to &lt;fail&gt;" in report
        and "died twice" in report
    )
    for fault in ("raise", "die", "fits.log"):
        (folder / fault).unlink()
    cli(*RUN, "--jobs", 1)
    assert len(fits(folder)) == 2 and load_results(folder / "out")["error"].nunique() == 1


def test_damaged_files_are_computed_again(folder, cli, serial, assert_undisturbed):
    (folder / "config.toml").write_text(FULL)
    out = shutil.copytree(serial, folder / "out")
    table = load_results(out).groupby("method").first()
    record = out / f"cells/{table['key']['mine:Logged']}.json"
    posterior = out / table["posterior_file"]["mclmc"]
    for path in (record, posterior, out / "run.json"):
        path.write_bytes(path.read_bytes()[:100])
    (out / f"checkpoints/{posterior.stem}.npz").write_bytes(b"PK")
    before = stamps(out)
    cli(*RUN, "--jobs", 1)
    written = {name for name, _ in stamps(out).items() - before.items()}
    assert written == {record.name, f"{posterior.stem}.json"}
    assert_undisturbed(16)


@pytest.mark.slow
def test_a_sweep_continues_a_chain_from_its_checkpoint(folder, command):
    """A chain that had started again would stop at its budget of 50 gradients."""
    config = PROBLEM.replace("seeds = 3", "seeds = 1").replace("[700, 900, 1100, 1300]", "700")
    (folder / "config.toml").write_text(config + '[[methods]]\nname = "mclmc"\nbudget = 50')
    key = json.loads(command(*RUN, "--dry-run", "--json", cwd=folder).stdout)["cells"][0]["key"]
    checkpoint = folder / f"out/checkpoints/{key}.npz"
    earlier = sample(
        Problem(d=40, k=20, n=700, noise_var=0.05),
        sampler="mclmc",
        budget=300,
        checkpoint=checkpoint,
    )
    command(*RUN, cwd=folder)
    row = load_results(folder / "out").iloc[0]
    assert row["gradients"] == earlier.gradients and row["seconds"] >= earlier.seconds
    assert not checkpoint.exists()


@pytest.mark.slow
def test_a_failed_write(folder, command, assert_undisturbed):
    key = json.loads(command(*RUN, "--dry-run", "--json", cwd=folder).stdout)["cells"][0]["key"]
    (folder / f"out/cells/{key}.json").mkdir(parents=True)
    assert f"Cannot store cell {key}" in command(*RUN, cwd=folder, status=1).stderr
    (folder / f"out/cells/{key}.json").rmdir()
    assert len(list((folder / "out/cells").iterdir())) == 11
    command(*RUN, cwd=folder)
    assert len(fits(folder)) == 13
    assert_undisturbed()


@pytest.mark.usefixtures("in_this_process", "without_curves")
def test_only_new_cells_are_computed(tmp_path):
    def sweep(methods, sizes, seeds=1):
        problem = {"d": 5, "k": 2, "n": sizes, "noise_var": 0.1}
        config = {"problem": problem, "methods": methods, "seeds": seeds}
        return run(config | {"figures": [], "optimum": "theory"}, tmp_path)

    ridge = {"name": "ridge"}
    features = {"name": "random-features", "width": 5}
    sweep([ridge, features], [50, 60])
    before = stamps(tmp_path)
    sweep([features | {"label": "new name"}, ridge], [60, 50])
    assert stamps(tmp_path) == before
    grown = sweep([ridge, features, {"name": "spectral"}], [40, 50, 60], seeds=2)
    assert len(grown) == len(stamps(tmp_path)) == 18
    assert before.items() <= stamps(tmp_path).items()


def test_a_later_format_is_never_overwritten(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="format version 3"):
        Store(tmp_path).write_manifest({})


@pytest.mark.skipif(sys.platform != "linux", reason="reads thread names from /proc")
def test_a_worker_has_one_thread_in_each_pool(tmp_path):
    """Even if the user's script starts JAX first. JAX does not document the variable for this."""
    code = """
import glob, os, jax, threadpoolctl, evaluation
jax.numpy.ones(3).sum()

class Probe:
    def fit(self, X, y):
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
        threads = [open(name).read() for name in glob.glob("/proc/self/task/*/comm")]
        assert sum("XLAEigen" in thread for thread in threads) == 1

    def predict(self, X):
        return X[:, 0]

if __name__ == "__main__":
    config = dict(problem=dict(d=5, k=2, n=50, noise_var=1), methods=[dict(name="__main__:Probe")])
    config.update(figures=[], optimum="theory")
    assert evaluation.run(config, "out")["status"].tolist() == ["ok"]
    assert os.environ["PJRT_NPROC"] == "3" and "VECLIB_MAXIMUM_THREADS" not in os.environ
"""
    (tmp_path / "script.py").write_text(code)
    subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PJRT_NPROC": "3"},
        check=True,
    )


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux", reason="a limit on the size of files stands in for the full disk"
)
def test_a_full_disk_gives_one_message_and_keeps_every_number(folder, command, executable):
    (folder / "config.toml").write_text(
        SMALL + '[[methods]]\nname = "mclmc"\nbudget = [100, 200]\n[[methods]]\nname = "ridge"'
    )
    done = subprocess.run(
        ["sh", "-c", f'ulimit -f 64; exec "$0" {" ".join(RUN)} --jobs 1', executable],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    (message,) = (line for line in done.stderr.splitlines() if not line.startswith("cells:"))
    assert done.returncode == 1 and "File too large. 1 more could not be stored" in message
    assert not list(folder.rglob("*.tmp")) and load_results(folder / "out")["error"].notna().all()
    assert json.loads(command(*RUN, "--dry-run", "--json", cwd=folder).stdout)["to_compute"] == 2


@pytest.mark.slow
def test_a_users_files_do_not_shadow_our_packages(folder, command):
    for name in ("evaluation", "baselines"):
        (folder / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (folder / "config.toml").write_text(
        CONFIG.replace("seeds = 3", "seeds = 1") + '[[methods]]\nname = "ridge"'
    )
    assert "8 ok" in command(*RUN, "--jobs", 1, cwd=folder).stdout
