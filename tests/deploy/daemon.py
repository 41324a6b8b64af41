"""A daemon started by a command line that the test does not choose."""

import contextlib
import subprocess
import urllib.request

from tests.support.exporter import Scrape, environment
from tests.support.waiting import until


@contextlib.contextmanager
def running(command, env=None, cwd=None):
    """It writes to the test's own output, which is shown on failure."""
    with subprocess.Popen(command, env=environment(env), cwd=cwd, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def fetch(url, tls=None):
    """The body, once the answer is 200."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )

    def attempt():
        try:
            with opener.open(url, timeout=60) as response:
                return (response.read().decode(),)
        except OSError as error:
            raise AssertionError(f"{url}: {error}") from error

    return until(attempt)[0]


def complete_scrape(url, tls=None, clusters=1):
    """A scrape after a poll of each cluster in which nothing failed."""

    def attempt():
        scrape = Scrape(fetch(url, tls))
        assert [each.value for each in scrape.find("lagexporter_poll_complete")] == [1] * clusters, (
            scrape.text
        )
        return scrape

    return until(attempt)
