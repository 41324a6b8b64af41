// Statuses, numbers, times and names as people read them.

const STATUSES = {
  unknown: ["unsure", "Something about this group could not be read."],
  ahead: ["bad", "A commit is beyond the log end, so records will be skipped."],
  stalled: [
    "bad",
    "A member owns a partition with a backlog, and its commit has not moved for the whole window.",
  ],
  stopped: [
    "bad",
    "No member owns a partition with a backlog, and its commit has not moved for the whole window.",
  ],
  uncommitted: [
    "warn",
    "There are no commits, or a partition without one has held records for the whole window.",
  ],
  falling_behind: ["warn", "The backlog is growing."],
  rewound: ["info", "A commit went back and has not regained its place."],
  warming_up: ["plain", "There is a backlog, and it has not been watched for a whole window yet."],
  catching_up: ["info", "The backlog is shrinking."],
  steady: ["good", "There is a backlog, and it neither grows nor shrinks."],
  caught_up: ["good", "There is no backlog."],
};

const toneOf = (status) => STATUSES[status][0];
const meaningOf = (status) => STATUSES[status][1];
const spaced = (code) => code.replaceAll("_", " ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capital(printable(text)).replace(/\.?$/, ".");
const digits = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString();

/** Two units at most, rounded down, as `describe` prints them. */
function duration(seconds) {
  const whole = Math.floor(Math.max(seconds, 0));
  for (const [large, size, small, part] of [
    ["d", 86400, "h", 3600],
    ["h", 3600, "m", 60],
    ["m", 60, "s", 1],
  ]) {
    const rest = Math.floor((whole % size) / part);
    if (whole >= size) return `${Math.floor(whole / size)}${large}${rest ? ` ${rest}${small}` : ""}`;
  }
  return `${whole}s`;
}

/** Invisible characters are spelled out, so that two names that differ also look different. */
function printable(text) {
  const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  return text.replace(
    /[\p{C}\p{Zl}\p{Zp}]/gu,
    (it) => escapes[it] ?? `\\u{${it.codePointAt(0).toString(16)}}`,
  );
}
