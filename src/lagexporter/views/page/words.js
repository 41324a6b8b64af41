// Statuses, numbers, times and names as people read them.

const STATUSES = {
  unknown: ["unsure", "Something about this group could not be read."],
  ahead: ["bad", "A commit is beyond the log end, so records will be skipped."],
  stalled: ["bad", "A commit is overdue on a partition that a member owns, or members keep coming and going."],
  stopped: ["bad", "A commit is overdue on a partition that no member owns."],
  uncommitted: ["warn", "There are no commits, or the first commit on a partition is overdue."],
  falling_behind: ["warn", "The backlog keeps growing, or all members have left."],
  rewound: ["info", "A commit went back and has not regained its place."],
  warming_up: ["plain", "There is a backlog, and it is too early to tell its trend."],
  catching_up: ["info", "The members are gaining ground. Some partitions may wait their turn."],
  steady: ["good", "There is a backlog, and it neither grows nor shrinks."],
  caught_up: ["good", "There is no backlog, or no more than is tolerated."],
};

const toneOf = (status) => STATUSES[status][0];
const meaningOf = (status) => STATUSES[status][1];
const spaced = (code) => code.replaceAll("_", " ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capital(printable(text)).replace(/\.?$/, ".");
const digits = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const rate = (perSecond) =>
  perSecond >= 10 ? digits(Math.round(perSecond)) : `${Number(perSecond.toPrecision(2))}`;
const firstFew = (names) =>
  names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${digits(names.length - 3)} more` : "");
const causeName = (cause) => (cause === "unclear" ? "Cause unclear" : capital(spaced(cause)));
const protocolName = (protocol) =>
  protocol === "connect" ? "Kafka Connect workers" : `the protocol ${printable(protocol)}`;

/** With the date, unless it is today's. */
function clock(seconds) {
  const time = new Date(seconds * 1000);
  if (time.toDateString() === new Date().toDateString()) return time.toLocaleTimeString();
  return time.toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

/** One word that a setting would take, as the commands print it: 0.25s, 1m30s, 1d12h30s. */
function exactDuration(seconds) {
  let text = "";
  for (const [unit, size] of Object.entries({ d: 86400, h: 3600, m: 60 })) {
    if (seconds >= size) text += Math.floor(seconds / size) + unit;
    seconds %= size;
  }
  return seconds || !text ? `${text}${Number(seconds.toPrecision(6))}s` : text;
}

/** Two units at most. An upper bound is rounded up, so that it stays one. */
function duration(seconds, round = Math.floor) {
  const step = seconds >= 86400 ? 3600 : seconds >= 3600 ? 60 : 1;
  return exactDuration(round(Math.max(seconds, 0) / step) * step);
}

// Joiners and selectors belong to the spelling of emoji and of scripts such as Persian. Elsewhere they only hide.
const JOINED = /(?!\p{sc=Latin})[\p{L}\p{M}\p{ExtPict}\p{EMod}]\ufe0f?[\u200c\u200d](?=[^\0-\x7f])/u;
const EMOJI = /\p{ExtPict}\ufe0f|[\d#*]\ufe0f\u20e3|\u{1f3f4}[\u{e0061}-\u{e007a}]{5}\u{e007f}/u;
const INVISIBLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/u;
const SPELLED_OR_INVISIBLE = new RegExp(`${JOINED.source}|${EMOJI.source}|(${INVISIBLE.source})`, "gu");

/** Invisible characters are spelled out, so that two names that differ also look different. */
function printable(text) {
  const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  const escaped = (it) => escapes[it] ?? `\\u{${it.codePointAt(0).toString(16)}}`;
  return text
    .replace(SPELLED_OR_INVISIBLE, (it, invisible) => (invisible ? escaped(it) : it))
    .replace(/^ +| +$/g, (spaces) => "␣".repeat(spaces.length));
}
