"""Follows the included policy files. Each is believed once it stands still, whatever the others do."""

import time

from lagexporter.service.settings_file import STILL_FOR, unfinished
from lagexporter.settings import Settings
from lagexporter.settings.includes import Found, find_files, includes_of, with_files


class PolicyFiles:
    def __init__(self, running: Settings) -> None:
        self._seen = find_files(running)
        self._believed = dict(self._seen)
        self._changed_at = dict.fromkeys(self._seen, time.monotonic())
        """For each file that has not yet stood still. To come or to go is a change too."""
        self._good_texts = {
            key: text for key, (text, _) in self._seen.items() if not running.policy_files.get(key[1])
        }
        self._in_force: Found | None = None  # None, as they may have changed since the start read them.

    def news(self, running: Settings) -> Settings | None:
        """The running settings with the files as they are now, unless none has changed."""
        self._look(find_files(running))
        if self._believed == self._in_force:
            return None
        return with_files(running, self._believed, running.policies)

    def added_to(self, wanted: Settings, running: Settings) -> Settings:
        """Blocks for a second if a file has just changed. The running files stay in view, in case `wanted` fails."""
        self._look(find_files(wanted, includes_of(running)))
        if self._changed_at:
            time.sleep(STILL_FOR)
            self._look(find_files(wanted, includes_of(running)))
        return with_files(wanted, self._believed, running.policies)

    def accept(self, running: Settings) -> None:
        """The last result is now in force."""
        self._in_force = dict(self._believed)
        self._good_texts = {
            key: self._good_texts.get(key, "") if running.policy_files.get(key[1]) else text
            for key, (text, _) in self._believed.items()
        }

    def _look(self, found: Found) -> None:
        now = time.monotonic()
        self._changed_at |= {key: now for key, _ in found.items() ^ self._seen.items()}
        self._seen = found
        for key in [key for key, since in self._changed_at.items() if now - since >= STILL_FOR]:
            del self._changed_at[key]
            self._believed.pop(key, None)
            if key in found:
                text, fault = found[key]
                lack = unfinished(self._good_texts.get(key, "").encode(), text.encode())
                self._believed[key] = text, fault or (lack and f"{key[1]} {lack}")
