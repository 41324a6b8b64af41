"""Fetching Kafka's jars from Maven Central, once."""

import fcntl
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jgo.maven import MavenContext

from lagexporter.lab.errors import LabError

KAFKA_VERSION = "4.4.0"
COORDINATES = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
    f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",
)
MIRROR_VARIABLE = "LAB_MAVEN_URL"


def kafka_jars() -> Path:
    """The folder of Kafka's jars. Only the first call on a machine needs the network."""
    return jars(f"kafka-{KAFKA_VERSION}", COORDINATES)


def jars(name: str, coordinates: tuple[str, ...]) -> Path:
    """A cached folder with these artifacts and all that they need. If it exists, it is whole."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lagexporter"
    folder = cache / name
    if folder.is_dir():
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with _lock(cache / f"{name}.lock"):
            if not folder.is_dir():
                _download(coordinates, folder)
    except Exception as error:  # jgo passes on whatever its HTTP and XML libraries raise
        reason = re.sub(r"//\S*@", "//", " ".join(str(error).split()))  # a mirror's URL may hold a password
        raise LabError(
            f"cannot download {name} into {cache} (the first run needs Maven Central, "
            f"or a mirror of it in {MIRROR_VARIABLE}): {reason}"
        ) from error
    return folder


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say("Waiting for another process that is downloading the same files")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _download(coordinates: tuple[str, ...], folder: Path) -> None:
    # jgo writes in place and trusts what it finds, so it gets an empty repository each time.
    # Only whole jars move out of there, and an interrupted run resumes from those.
    partial = folder.with_name(f"{folder.name}.partial")
    repository = partial / "repository"
    shutil.rmtree(repository, ignore_errors=True)
    repository.mkdir(parents=True)
    mirror = os.environ.get(MIRROR_VARIABLE)
    maven = MavenContext(
        repo_cache=repository, remote_repos={"mirror": mirror.rstrip("/")} if mirror else None, timeout=60
    )

    _say(f"Downloading {folder.name} into {folder.parent}. This happens once. Listing its files...")
    # Not jgo's EnvironmentBuilder, which would also download a JDK just to look into the jars.
    named, needed = maven.resolver.resolve([maven.create_dependency(each) for each in coordinates])
    artifacts = [each.artifact for each in named + needed if each.artifact.packaging == "jar"]
    for number, artifact in enumerate(artifacts, 1):
        _say(f"  [{number}/{len(artifacts)}] {artifact.filename}", transient=number < len(artifacts))
        target = partial / artifact.filename
        if not target.exists():
            _whole(artifact.resolve()).rename(target)
    shutil.rmtree(repository)
    partial.rename(folder)


def _whole(jar: Path) -> Path:
    try:
        with zipfile.ZipFile(jar) as archive:
            if archive.testzip() is None:
                return jar
    except zipfile.BadZipFile:
        pass
    raise LabError(f"{jar.name} arrived damaged")


def _say(text: str, *, transient: bool = False) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="" if transient else "\n", file=sys.stderr, flush=True)
    else:
        print(text, file=sys.stderr, flush=True)
