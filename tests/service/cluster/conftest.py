import pytest
from distributed import Client

from app.cli import main
from app.cluster.workers import local_cluster
from tests.service.cluster.folders import SAMPLE_ROWS


@pytest.fixture(scope="package")
def client():
    with local_cluster(n_workers=2) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """So that small folders outgrow the sample."""
    monkeypatch.setenv("MAHAL_CLUSTER_SAMPLE_ROWS", str(SAMPLE_ROWS))


@pytest.fixture
def run(client, capsys, tmp_path, monkeypatch):
    """Runs `mahal` on the cluster, from a folder that is not the workers'. Gives its error, or None."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments), "--cluster", client.scheduler.address])
        error = capsys.readouterr().err
        assert not status or len(error.splitlines()) == 1
        return error if status else None

    return run
