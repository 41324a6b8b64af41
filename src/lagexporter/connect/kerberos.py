"""The Kerberos part of a client's properties. librdkafka runs `kinit` for the ticket, and again every minute."""

import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from lagexporter.settings import SettingsError
from lagexporter.settings.cluster import Sasl
from lagexporter.settings.files import read_bytes

TICKET_CACHE = "kerberos.ticket.cache"
_PRINCIPAL = "sasl.kerberos.principal"
_KEYTAB = "sasl.kerberos.keytab"
_KINIT = "sasl.kerberos.kinit.cmd"
_IN_MEMORY = "/dev/shm"  # It is writable under a read-only root too.


def complete_kerberos(properties: dict[str, str], sasl: Sasl) -> dict[str, str]:
    """Returns variables for the worker, as the Kerberos library takes its settings from nowhere else."""
    _apply_flags(properties, sasl)
    environment = {}
    if config := sasl.kerberos_config_path:
        read_bytes(config, "--sasl.kerberos-config-path")
        environment["KRB5_CONFIG"] = str(config)
    if named := properties.pop(TICKET_CACHE, None):
        environment["KRB5CCNAME"] = named
    if " " not in properties.get(_KINIT, " "):  # Java names only the program
        del properties[_KINIT]
    if _KEYTAB not in properties:  # the ticket cache is someone else's to renew
        properties.setdefault("sasl.kerberos.min.time.before.relogin", "0")
    elif _KINIT not in properties and sys.platform != "win32":
        environment["KRB5CCNAME"] = _use_own_tickets(properties, environment)
    return environment


def _apply_flags(properties: dict[str, str], sasl: Sasl) -> None:
    if user := properties.pop("sasl.username", None):
        properties[_PRINCIPAL] = f"{user}@{sasl.realm}" if sasl.realm and "@" not in user else user
    password = properties.pop("sasl.password", None)
    if sasl.kerberos_auth_type == "keytabAuth":
        if not sasl.keytab_path:
            raise SettingsError("--sasl.keytab-path is required with --sasl.kerberos-auth-type=keytabAuth")
        read_bytes(sasl.keytab_path, "--sasl.keytab-path")
        properties[_KEYTAB] = str(sasl.keytab_path)
    elif password:
        raise SettingsError(
            "--sasl.password: librdkafka cannot log in to Kerberos with a password; make a keytab with "
            "ktutil, and set --sasl.keytab-path and --sasl.kerberos-auth-type=keytabAuth"
        )


def _use_own_tickets(properties: dict[str, str], environment: dict[str, str]) -> str:
    """A cache for this principal alone. The default one may hold the user's tickets, or another cluster's."""
    if _PRINCIPAL not in properties:
        raise SettingsError("--sasl.username, the Kerberos principal, is required with a keytab")
    principal, keytab = properties[_PRINCIPAL], properties[_KEYTAB]
    read_bytes(Path(keytab.removeprefix("FILE:")), "the Kerberos keytab")
    name = hashlib.sha256(repr((principal, keytab, environment)).encode()).hexdigest()[:16]
    tickets = f"FILE:{Path(_ticket_folder().name, name)}"
    properties[_KINIT] = shlex.join([_kinit(), "-c", tickets, "-k", "-t", keytab, "--", principal])
    return tickets


def _kinit() -> str:
    """A conda environment has its own beside Python, and need not have been activated."""
    return shutil.which("kinit", path=Path(sys.prefix, "bin")) or "kinit"


@cache
def _ticket_folder() -> tempfile.TemporaryDirectory[str]:
    """Only this user can read it, and it goes when the process ends."""
    try:
        return tempfile.TemporaryDirectory(
            prefix="lagexporter-tickets-",
            dir=_IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None,
            ignore_cleanup_errors=True,
        )
    except OSError:
        raise SettingsError("--sasl.keytab-path: tickets need a writable folder; set TMPDIR to one") from None
