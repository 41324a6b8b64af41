"""The policy files that `include` names. Each is a team's own, so a fault in one reaches no further."""

import glob
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from lagexporter.settings.errors import SettingsError, key_only, quoted
from lagexporter.settings.files import KIB, read_text
from lagexporter.settings.model import Settings
from lagexporter.settings.policies import Policy, read_policies, refuse_clashes
from lagexporter.settings.yaml_file import parse_yaml
from lagexporter.text import printable

_MOST_FILES = 256
_LARGEST_FILE = 64 * KIB
_MOST_LABELS, _LONGEST_LABEL = 20, 200  # They are repeated on every series, in a scrape that all teams share.
_MOST_CAPTURES = 100
_NOTE = "a policy file is bad, and only its last good entries count: "

Found = dict[tuple[str, str], tuple[str, str | None]]
"""By `include` and the name of a file: its text, and why it cannot be used."""


def find_files(settings: Settings, includes: Iterable[str] = ()) -> Found:
    """Those that the settings include, and those of some more `includes`."""
    folder = settings.config.file.parent if settings.config.file else Path()
    found: Found = {}
    for include in {*includes, *includes_of(settings)}:
        for number, name in enumerate(_names(folder, include)):
            shown = printable(os.path.normpath(name))
            try:
                if number >= _MOST_FILES:
                    raise SettingsError(f"{shown}: {include} matches more than {_MOST_FILES} files")
                if not os.path.isfile(folder / name):  # noqa: PTH113 (Path's raises for want of a right)
                    raise SettingsError(f"{shown}: is missing, or is not a regular file")
                found[include, shown] = read_text(folder / name, "include", _LARGEST_FILE), None
            except SettingsError as error:
                found[include, shown] = "", str(error)
    return found


def includes_of(settings: Settings) -> list[str]:
    return [policy.include for policy in settings.policies if policy.include]


def _names(folder: Path, include: str) -> list[str]:
    """As in a shell, * skips the names that begin with a dot: editors' lock files, and Kubernetes' `..data`."""
    if not glob.has_magic(include):
        return [include]
    names = glob.glob(include, root_dir=folder)  # noqa: PTH207 (Path's does not skip them)
    return sorted(name for name in names if os.path.isfile(folder / name))  # noqa: PTH113


def with_files(settings: Settings, found: Found, in_force: Sequence[Policy] = ()) -> Settings:
    """The settings with the entries of these files. A bad file keeps those that it has in force."""
    last_good = {file: list(entries) for file, entries in groupby(in_force, lambda each: each.origin.file)}
    cluster_labels = {name for cluster in settings.each_cluster() for name in cluster.kafka.labels}
    policies: list[Policy] = []
    faults: dict[str, str | None] = {}
    for own in (policy for policy in settings.policies if policy.origin.file is None):
        policies.append(own)
        for name in sorted(name for include, name in found if include == own.include):
            text, fault = found[own.include or "", name]
            entries, fault = ([], fault) if fault else _entries(name, text)
            if fault := fault or _misfit(entries, own, cluster_labels):
                entries = last_good.get(name, [])
            # The settings may have changed since they were good.
            if not _misfit(entries, own, cluster_labels):
                policies += entries
            faults[name] = faults.get(name) or fault
    notes = [note for note in settings.notes if not note.startswith(_NOTE)]
    notes += [_NOTE + fault for fault in faults.values() if fault]
    return settings.model_copy(update={"policies": policies, "policy_files": faults, "notes": notes})


def _entries(name: str, text: str) -> tuple[list[Policy], str | None]:
    try:
        entries = read_policies(_listed(parse_yaml(text, name), name), f"{name}: ", file=name)
        _refuse_excess(entries)
    except SettingsError as error:
        return [], str(error)
    return entries, None


def _listed(tree: Mapping[object, object], name: str) -> object:
    for number, key in enumerate(tree):
        if number or str(key).strip().lower() != "policies":
            raise SettingsError(
                f"{name}: {key_only(str(key))}: an included file holds `policies` and nothing else"
            )
    return next(iter(tree.values()), None)


def _refuse_excess(entries: Sequence[Policy]) -> None:
    names: set[str] = set()
    for entry in entries:
        where = entry.origin.where
        names.update(entry.label_names)
        if entry.include:
            raise SettingsError(f"{where}.include: an included file cannot include others")
        if len(names) > _MOST_LABELS:
            raise SettingsError(f"{where}: an included file may set at most {_MOST_LABELS} labels")
        for name in entry.label_names:
            if max(len(name), len(entry.labels.get(name, ""))) > _LONGEST_LABEL:
                raise SettingsError(f"{where}: the label {quoted(name)} has over {_LONGEST_LABEL} characters")
        if any(pattern.groups > _MOST_CAPTURES for pattern in entry.patterns.values()):
            raise SettingsError(
                f"{where}: has over {_MOST_CAPTURES} capturing brackets; write (?:a|b) for (a|b)"
            )


def _misfit(entries: Sequence[Policy], including: Policy, cluster_labels: Collection[str]) -> str | None:
    """What is wrong with a file only beside the settings."""
    for entry in entries if including.topic else ():
        if entry.label_names:
            return f"{entry.origin.where}: can set no labels, as the entry that includes it has `topic`"
    try:
        refuse_clashes(entries, cluster_labels)
    except SettingsError as error:
        return str(error)
    return None
