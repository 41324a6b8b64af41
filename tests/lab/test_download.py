"""The first run's download, against a small Maven repository on loopback."""

import io
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.exporter import environment
from tests.support.waiting import until

FETCH = """
import sys
from lagexporter.lab import LabError
from lagexporter.lab.download import jars
try:
    print(jars("sample", ("org.example:app:1",)))
except LabError as error:
    sys.exit(f"refused: {error}")
"""
APP, LIBRARY = "/org/example/app/1/app-1", "/org/example/library/1/library-1"


def pom(name, inside=""):
    identity = f"<groupId>org.example</groupId><artifactId>{name}</artifactId><version>1</version>"
    return f"<project>{identity}{inside}</project>".encode()


def jar(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("content.txt", text * 20_000)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if self.path == f"{LIBRARY}.jar":
            self.server.halfway.set()
            self.server.go_on.wait()
        self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def maven():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        needs = pom("library").decode().replace("project", "dependency")
        server.files = {
            f"{APP}.pom": pom("app", f"<dependencies>{needs}</dependencies>"),
            f"{APP}.jar": jar("app"),
            f"{LIBRARY}.pom": pom("library"),
            f"{LIBRARY}.jar": jar("library"),
        }
        server.asked, server.halfway, server.go_on = [], threading.Event(), threading.Event()
        server.handle_error = lambda *_: None  # a client that was killed
        server.go_on.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def fetch(maven, tmp_path):
    settings = {
        "XDG_CACHE_HOME": tmp_path,
        "LAB_MAVEN_URL": f"http://ann:marked@127.0.0.1:{maven.server_port}",
        "no_proxy": "127.0.0.1",
    }

    def start(stderr=subprocess.PIPE):
        command = [sys.executable, "-c", FETCH]
        return subprocess.Popen(
            command, env=environment(settings), stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    return start


def assert_whole(maven, tmp_path):
    found = {path.name: path.read_bytes() for path in (tmp_path / "lagexporter/sample").iterdir()}
    assert found == {"app-1.jar": maven.files[f"{APP}.jar"], "library-1.jar": maven.files[f"{LIBRARY}.jar"]}


def test_the_first_run_shows_progress_and_later_ones_need_no_network(maven, fetch, tmp_path):
    folder, progress = fetch().communicate()
    assert "[1/2] app-1.jar" in progress
    assert "[2/2] library-1.jar" in progress
    assert_whole(maven, tmp_path)

    maven.asked.clear()
    assert fetch().communicate() == (folder, "")
    assert maven.asked == []


def test_a_run_killed_within_a_jar_is_resumed(maven, fetch, tmp_path):
    maven.go_on.clear()
    with fetch() as first:
        assert maven.halfway.wait(90)
        until(lambda: list(tmp_path.rglob("library-1.jar")))
        first.kill()
    maven.go_on.set()

    fetch().communicate()
    assert_whole(maven, tmp_path)
    assert maven.asked.count(f"{APP}.jar") == 1


def test_two_first_runs_at_once_download_once(maven, fetch, tmp_path):
    maven.go_on.clear()
    first = fetch()
    assert maven.halfway.wait(90)
    log = tmp_path / "second.log"
    with log.open("w") as stderr:
        second = fetch(stderr)
    until(lambda: "Waiting for another process" in log.read_text())
    maven.go_on.set()

    assert first.communicate()[0] == second.communicate()[0]
    assert_whole(maven, tmp_path)
    assert maven.asked.count(f"{LIBRARY}.jar") == 1


@pytest.mark.parametrize(("served", "reason"), [(b"<html>Sign in</html>", "damaged"), (None, "not found")])
def test_a_bad_download_is_one_line_and_is_not_kept(maven, fetch, tmp_path, served, reason):
    good, maven.files[f"{LIBRARY}.jar"] = maven.files[f"{LIBRARY}.jar"], served
    last_line = fetch().communicate()[1].splitlines()[-1]
    assert last_line.startswith("refused: cannot download sample")
    assert reason in last_line
    assert "marked" not in last_line

    maven.files[f"{LIBRARY}.jar"] = good
    fetch().communicate()
    assert_whole(maven, tmp_path)
