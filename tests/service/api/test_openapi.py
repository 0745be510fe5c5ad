import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import ROOT, Server, ok


def test_the_committed_document_is_current(server):
    committed = json.loads((ROOT / "openapi/openapi.json").read_text())
    assert committed == ok(server.http.get("/openapi.json")), "run: make openapi"


def test_the_documentation_pages_need_no_internet(server):
    for page in "/docs", "/redoc":
        links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get(page).text)
        assert links and all(re.match(r"/?[\w-]+/", link) and server.http.get(link).is_success for link in links)


@pytest.mark.external
def test_schemathesis_finds_no_failure_and_no_mismatch(tmp_path, rng):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Server() as server:
        server.fit(rng.normal(size=(50, 2)), ["flow", "pressure"], name="example")
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = ["--checks", checks, "--seed", "1", "--max-examples", "30", "--phases", "examples,coverage,fuzzing"]
        options += ["--exclude-method", "DELETE", "--suppress-health-check", "all", "--generation-database", "none"]
        result = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == 0, result.stdout[-6000:]
        assert '"failure"' not in server.log
