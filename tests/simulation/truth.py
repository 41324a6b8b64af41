"""Holds what the exporter says against what the simulated cluster knows."""

from lagexporter.model.reading import NO_COMMIT

_ROUNDING = 0.01
_STUCK = ("stalled", "stopped")


class Referee:
    def __init__(self, cluster, rules, tally, *, fetches_fail):
        self.may_look_older = False
        """Records were stamped too early or not at all, or replaced unseen. Only the upper bound must hold then."""
        self._cluster, self._rules, self._tally = cluster, rules, tally
        self._proves = cluster.may_read and not fetches_fail
        self.restarted()

    def restarted(self):
        self.ends_seen = {}
        self._unmoved, self._stuck_since, self._last_commit, self._longest_wait = {}, {}, {}, {}

    def reloaded(self, rules):
        self._rules = rules

    def truncated(self, partition):
        self._stuck_since = {key: since for key, since in self._stuck_since.items() if key[1] != partition}

    def poll(self, snapshot, *, stale):
        if not snapshot.up:
            return
        last_ends, ends = dict(self.ends_seen), snapshot.reading.topics["t"].high_watermarks
        self.ends_seen |= {partition: end for partition, end in enumerate(ends) if end >= 0}
        asked, now = snapshot.reading.ends_read
        quiet = {partition for partition, end in enumerate(ends) if last_ends.get(partition) == end}
        for partition, end in enumerate(ends):
            if 0 <= end < last_ends.get(partition, 0):
                self.truncated(partition)
        for name, group in snapshot.groups.items():
            if not (group.topics or group.reading.failure):
                self._stuck_since = {key: since for key, since in self._stuck_since.items() if key[0] != name}
            for row in group.topics:
                if row.offsets.wholly_read and group.reading.type != "share":
                    self._check_status(name, row, asked, now, quiet, stale=stale)
                if row.age and not stale:
                    self._check_age(name, row, now)

    def wait_passed(self, target, wait_began, read_began):
        commits = self._cluster.groups[target.group].commits
        owed = [
            (log, commit, batch)
            for log, commit in zip(self._cluster.logs, commits, strict=True)
            for batch in log.owed(commit)
        ]
        self._tally["waits passed"] += 1
        if target.max_lag_seconds is not None:
            too_old = read_began - target.max_lag_seconds - _ROUNDING
            assert not [batch for *_, batch in owed if batch.written < too_old], f"{target} passed early"
        elif target.max_lag is not None:
            counted = [
                batch.end - max(batch.first, commit, log.start)
                for log, commit, batch in owed
                if batch.written < read_began and not self._was_held_back(log, batch, read_began)
            ]
            assert sum(counted) <= target.max_lag, f"{target} passed early"
        else:
            assert not [batch for *_, batch in owed if batch.written < wait_began], f"{target} passed early"

    def _was_held_back(self, log, batch, time):
        """Under read_committed, what a transaction held back at that time was no backlog."""
        then_open = log.open_since(time) if self._cluster.read_committed else []
        return any(transaction.first <= batch.first for transaction in then_open)

    def _places(self, name, row):
        """For each partition with a commit: its log, the first unread offset, the end, and the batches still owed."""
        commits, ends = self._cluster.groups[name].when_read or (row.commits, row.log.high_watermarks)
        for partition, (log, commit, end) in enumerate(zip(self._cluster.logs, commits, ends, strict=True)):
            if row.commits[partition] != NO_COMMIT:
                owed = [batch for batch in log.owed(commit) if batch.first < end]
                yield partition, log, max(commit, log.start), end, owed

    def _check_age(self, name, row, now):
        """The lower bound may count a marker, and the upper one may leave out what is tolerated."""
        oldest_offset = oldest_record = 0
        for _, log, first, end, owed in self._places(name, row):
            if first < end:
                oldest_offset = max(oldest_offset, now - log.from_offset(first)[0].written)
            if owed and end - max(owed[0].first, first) > self._rules.tolerance:
                oldest_record = max(oldest_record, now - owed[0].written)
        self._tally["ages"] += oldest_record > 0
        self._tally["ages with an upper bound"] += oldest_record > 0 and row.age.most < float("inf")
        assert row.age.most >= oldest_record - _ROUNDING, f"{row.age} is younger than {oldest_record}"
        assert self.may_look_older or row.age.least <= oldest_offset + _ROUNDING, (
            f"{row.age} is older than {oldest_offset}"
        )

    def _rhythm(self, name, row, now):
        """When the group last committed anywhere, and the most patience that its waits so far can have earned."""
        commits, since = self._last_commit.get(name, (row.commits, now))
        if commits != row.commits:
            self._longest_wait[name], since = max(now - since, self._longest_wait.get(name, 0)), now
            for (group, _), (_, unmoved_since) in self._unmoved.items():
                if group == name:
                    self._longest_wait[name] = max(now - unmoved_since, self._longest_wait[name])
        self._last_commit[name], window = (row.commits, since), self._rules.window
        return since, min(max(2 * self._longest_wait.get(name, 0), window), 4 * window)

    def _check_status(self, name, row, asked, now, quiet, *, stale):
        may_be_stuck = is_stuck = False
        silent_since, patience = self._rhythm(name, row, now)
        for partition, log, first, end, owed in self._places(name, row):
            key, commit = (name, partition), row.commits[partition]
            stood = self._unmoved.get(key, (None,))[0] == commit
            self._unmoved[key] = commit, self._unmoved[key][1] if stood else now
            provable = self._proves and stood and partition in quiet
            if self._unmoved[key][1] <= now - self._rules.window:
                # Even records that will be aborted keep a consumer waiting. The abort may come during the read.
                held_back = bool(log.open_since(asked)) and first < log.end
                may_be_stuck |= bool(owed) or held_back or (end > first and not provable)

            records = end - max(owed[0].first, first) if owed else 0
            if stood and (records > self._rules.tolerance or (records and provable and not log.open)):
                is_stuck |= max(self._stuck_since.setdefault(key, now), silent_since) <= now - patience
            else:
                self._stuck_since.pop(key, None)
        self._tally["stuck"] += is_stuck
        self._tally["healthy"] += not may_be_stuck
        assert stale or may_be_stuck or row.status not in _STUCK, (
            f"{name} is healthy, and called {row.status}"
        )
        assert stale or not is_stuck or row.status in (*_STUCK, "ahead"), (
            f"{name} is stuck, and called {row.status}"
        )
