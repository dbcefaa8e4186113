"""Downloads by the real hub client, from a mock of the hub's HTTP interface on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("huggingface_hub")

from huggingface_hub import constants

from atmos_adapter.hub import PIN_DIRECTORY, Source, fetch_local_path
from seamline.errors import SetupError
from seamline.settings import Section, validate_config

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves /owner/model/resolve/<revision>/<path>. A file's content is its commit and path."""

    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        content = self.send_file_headers()
        if not self.server.is_truncating:
            self.wfile.write(content)

    def send_file_headers(self):
        revision, _, path = self.path.removeprefix("/owner/model/resolve/").partition("/")
        commit = self.server.main_commit if revision == "main" else revision
        is_missing = self.path.startswith("/api/") or (path == "added.nc" and commit == OLD_COMMIT)
        content = b"" if is_missing else f"{commit} {path}".encode()
        self.send_response(404 if is_missing else 200)
        if is_missing:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.main_commit, server.is_truncating = OLD_COMMIT, False
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Settings(Section):
    file: Source


def read_file(run_directory, path, revision=""):
    """Read a hub file as a new job of the run in `run_directory` does."""
    run_directory.mkdir(exist_ok=True)
    (run_yaml := run_directory / "run.yaml").touch()
    settings = validate_config(Settings, {"file": f"hf://owner/model{revision}/{path}"}, run_yaml)
    return fetch_local_path(settings.file).read_text()


def test_a_truncated_download_raises_a_setup_error_and_a_retry_succeeds(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda seconds: None)
    hub.is_truncating = True
    with pytest.raises(
        SetupError, match=r"Cannot download hf://owner/model/ckpt.tar: peer closed.*try again"
    ):
        read_file(tmp_path / "run", "ckpt.tar")
    hub.is_truncating = False
    assert read_file(tmp_path / "run", "ckpt.tar") == f"{OLD_COMMIT} ckpt.tar"


def test_a_run_keeps_its_commit_online_and_offline_after_main_moves(hub, tmp_path, monkeypatch):
    first_run, second_run = tmp_path / "first", tmp_path / "second"
    assert read_file(first_run, "weights/ckpt.tar") == f"{OLD_COMMIT} weights/ckpt.tar"
    hub.main_commit = NEW_COMMIT
    assert read_file(second_run, "added.nc") == f"{NEW_COMMIT} added.nc"  # moves main in the shared cache
    assert read_file(first_run, "forcing/1951.nc") == f"{OLD_COMMIT} forcing/1951.nc"
    with pytest.raises(SetupError, match=f"missing from commit {OLD_COMMIT}, which .*owner--model@main pins"):
        read_file(first_run, "added.nc")
    assert read_file(first_run, "added.nc", f"@{NEW_COMMIT}") == f"{NEW_COMMIT} added.nc"

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_file(first_run, "weights/ckpt.tar") == f"{OLD_COMMIT} weights/ckpt.tar"


def test_a_run_without_a_pin_takes_the_cached_commit_offline(hub, tmp_path, monkeypatch):
    read_file(tmp_path / "first", "ckpt.tar")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    read_file(tmp_path / "second", "ckpt.tar")
    assert (tmp_path / "second" / PIN_DIRECTORY / "owner--model@main").read_text().strip() == OLD_COMMIT


def test_a_damaged_pin_is_refused(hub, tmp_path):
    read_file(tmp_path, "ckpt.tar")
    (tmp_path / PIN_DIRECTORY / "owner--model@main").write_text("")
    with pytest.raises(SetupError, match="owner--model@main holds '', which is not a commit hash"):
        read_file(tmp_path, "ckpt.tar")
