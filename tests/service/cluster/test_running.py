import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from distributed import Client

from app.cli import terminal
from app.cluster import workers
from tests.servers import free_port, mahal, wait_until
from tests.service.cluster.folders import fit_alone, fit_folder, normal_columns, save_split


def test_the_command_starts_its_own_cluster_quietly(tmp_path, rng):
    save_split(columns := normal_columns(rng, 2000), tmp_path / "data")
    fitted = mahal("fit", "data", "-o", "model.json", "--cluster", "local", cwd=tmp_path)
    assert (fitted.returncode, fitted.stderr) == (0, b"")
    assert str(fit_alone(columns)["threshold"]) in (tmp_path / "model.json").read_text()
    (tmp_path / "data/empty.parquet").touch()
    failed = mahal("score", "model.json", "data", "-o", "out", "--cluster", "local", cwd=tmp_path)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, process_ids(client))]
    ports = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in ports} == {"127.0.0.1"}


def process_ids(client):
    return [nanny.pid for nanny in client.cluster.workers.values()]


def test_killing_a_worker_changes_no_result(run, client, rng, monkeypatch):
    save_split(normal_columns(rng), cuts=[at / 40 for at in range(1, 40)])
    model = fit_folder(run)
    assert run("score", "model.json", "data", "-o", "calm") is None
    killed = []

    @contextmanager
    def killing(steps):
        def advance():
            if steps[0] in {"Reading", "Scoring"} - {*killed}:
                killed.append(steps[0])
                psutil.Process(process_ids(client)[0]).kill()

        yield advance

    monkeypatch.setattr(terminal, "progress", killing)
    assert fit_folder(run) == model
    wait_until(lambda: len(client.nthreads()) == 2)
    assert run("score", "model.json", "data", "-o", "rough") is None
    wait_until(lambda: len(client.nthreads()) == 2)
    assert killed == ["Reading", "Scoring"]
    assert pq.read_table("rough") == pq.read_table("calm")


@pytest.mark.parametrize("scheme", ["tcp", "mistyped"])
def test_an_unreachable_scheduler(tmp_path, rng, scheme):
    save_split(normal_columns(rng, 100), tmp_path)
    impatient = "import app.cli, app.cluster.workers as it; it.CONNECT_SECONDS = 0.3; raise SystemExit(app.cli.main())"
    arguments = "fit", tmp_path, "--cluster", f"{scheme}://127.0.0.1:{free_port()}"
    result = subprocess.run([sys.executable, "-c", impatient, *arguments], capture_output=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert b"No Dask scheduler answers" in line


def test_work_does_not_wait_for_ever_for_workers():
    with (
        workers.local_cluster(n_workers=0) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(workers.ClusterError, match="no workers"),
    ):
        workers.Workers(client, patience_seconds=0.1).map("Waiting", abs, [1])


def test_workers_that_lack_the_code_say_so_and_live(client):
    class Foreign:
        def __reduce__(self):
            return __import__, ("not_installed",)

    with pytest.raises(workers.ClusterError, match="this version of mahalanobis-service"):
        workers.Workers(client).map("Trying", Foreign(), [1])
    assert workers.Workers(client).map("Trying", abs, [-1, -2]) == [1, 2]


def test_without_dask_only_the_cluster_is_missed(tmp_path, rng):
    save_split(normal_columns(rng, 100), tmp_path, cuts=())
    program = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None; from app.cli import main;"
        "assert main(sys.argv[1:]) == 0; sys.exit(main([*sys.argv[1:], '--cluster', 'local']))"
    )
    result = subprocess.run([sys.executable, "-c", program, "fit", tmp_path / "part.0.parquet"], capture_output=True)
    (line,) = result.stderr.splitlines()
    assert b".[cluster]" in line


@pytest.mark.parametrize(
    "words",
    [
        "fit data --group-by site",
        "fit data --method shrinkage",
        "fit data --cutoff empirical",
        "fit data --search sklearn",
        "fit data --columns a,b",
        "score model.json data -o out --top 3",
        "score model.json data -o out --format csv",
        "score model.json data -o out --chart qq",
    ],
)
def test_unsupported_options_are_refused(run, words):
    Path("model.json").write_text('{"mean": [0], "covariance": [[1]]}')
    assert "is not supported with --cluster" in run(*words.split())
