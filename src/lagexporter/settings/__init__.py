"""One model of every setting, filled from flags, the environment and YAML. No Kafka I/O."""

from lagexporter.settings.cluster import ClusterSettings
from lagexporter.settings.errors import SettingsError
from lagexporter.settings.model import Settings

__all__ = ["ClusterSettings", "Settings", "SettingsError"]
