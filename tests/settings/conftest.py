import os

import pytest

from lagexporter.settings.flags import Parser, add_flags
from lagexporter.settings.load import load_settings


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Settings as the command line would load them: `load("--flag", env={...}, yaml="text")`."""
    monkeypatch.chdir(tmp_path)

    def load(*args, env=None, yaml=None):
        parser = Parser()
        add_flags(parser)
        if yaml is not None:
            (tmp_path / "s.yaml").write_bytes(yaml if isinstance(yaml, bytes) else yaml.encode())
            args = ("--config.file=s.yaml", *args)
        with monkeypatch.context() as patch:
            for name in list(os.environ):
                if name.startswith(("LAGEXPORTER_", "KAFKA_EXPORTER_", "SASL_", "AWS_")):
                    patch.delenv(name)
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            return load_settings(parser.parse_args(args))

    return load
