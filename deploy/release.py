"""Build the files of a release, and publish nothing: python -m deploy.release [FOLDER]"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def build(folder: Path) -> None:
    helm, uv = _program("helm"), _program("uv")
    _run(helm, "package", "deploy/helm/lagexporter", "--destination", folder)
    _run(uv, "build", "--quiet", "--no-create-gitignore", "--python", sys.executable, "--out-dir", folder)
    for file in *ROOT.glob("deploy/prometheus/*.yml"), *ROOT.glob("deploy/alertmanager/*.yml"):
        shutil.copyfile(file, folder / file.name)
    for file in ROOT.glob("grafana/dashboards/*.json"):
        shutil.copyfile(file, folder / f"dashboard-{file.name}")

    # The pinned packages that the image installs. With hashes would come the address of each download.
    extras = "--extra=msk", "--extra=otlp"
    sbom = _run(uv, "export", "--quiet", "--format=cyclonedx1.5", "--no-dev", "--no-hashes", *extras)
    (folder / f"lagexporter-{VERSION}.cdx.json").write_text(without_registry(sbom))

    sums = [
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(folder.iterdir())
    ]
    (folder / "SHA256SUMS").write_text("".join(sums))


def without_registry(sbom: str) -> str:
    """Where packages come from a mirror, uv adds its address to each package's URL."""
    return re.sub(r'\?repository_url=[^"]*', "", sbom)


def _program(name: str) -> str:
    search = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])
    return shutil.which(name, path=search) or sys.exit(f"{name} is not installed")


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{Path(command[0]).name} {command[1]} failed: {result.stderr.strip()}")
    return result.stdout


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m deploy.release", description=__doc__.partition(":")[0])
    parser.add_argument(
        "folder", nargs="?", type=Path, default=ROOT / "dist" / VERSION, help="default: dist/VERSION"
    )
    target = parser.parse_args().folder
    # Built apart, so that a failure leaves nothing, and what the folder already holds gets no checksum.
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        target.mkdir(parents=True, exist_ok=True)
        for built in sorted(Path(scratch).iterdir()):
            print(shutil.copyfile(built, target / built.name))
