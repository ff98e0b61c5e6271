// Parsing typed text into the numbers that splits compare. Each reader returns undefined for invalid text.

const CLOCK = String.raw`(?<hours>\d\d?):(?<minutes>\d\d)(?::(?<seconds>\d\d)(?:\.(?<decimals>\d{1,9}))?)?`;
const ZONE = String.raw`(?<zone>Z|UTC|(?<sign>[+-])(?<offset>\d\d:\d\d(?::\d\d)?))`;
const DATE = new RegExp(String.raw`^(?<day>\d{4}-\d\d-\d\d)(?:[ T]${CLOCK} ?${ZONE}?)?$`);
const DURATION = new RegExp(String.raw`^(?:(?<days>-?\d+) days?,? ?\+?)?(?:${CLOCK})?$`);
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** Add a time of day to a start, and return microseconds, rounded as the library rounds them. */
function addClock(startSeconds, { hours = 0, minutes = 0, seconds = 0, decimals = "" }) {
  if (minutes > 59 || seconds > 59) return undefined;
  const nanoseconds = Number(decimals.padEnd(9, "0"));
  const whole = startSeconds + 3600 * hours + 60 * minutes + Number(seconds);
  return whole * 1e6 + Math.floor(nanoseconds / 1000) + (nanoseconds % 1000) / 1000;
}

function readNumber(text, column) {
  if (!NUMBER.test(text)) return undefined;
  return column.isFloat32 ? Math.fround(text) : Number(text);
}

function readDate(text, column) {
  const parts = DATE.exec(text)?.groups;
  // As in predict, a time with a zone cannot be compared with one without.
  if (!parts || parts.hours > 23 || Boolean(parts.zone) !== column.hasZone) return undefined;
  const midnight = new Date(parts.day);
  if (!midnight.toJSON()?.startsWith(parts.day)) return undefined; // such as February 30
  const [hours, minutes, seconds = 0] = (parts.offset ?? "0:0").split(":").map(Number);
  const ahead = (parts.sign === "-" ? -1 : 1) * (3600 * hours + 60 * minutes + seconds);
  return addClock(midnight / 1000 - ahead, parts);
}

function readDuration(text) {
  const parts = DURATION.exec(text)?.groups;
  return parts && addClock(86400 * (parts.days ?? 0), parts);
}

/** Text is matched exactly. A number or a boolean is matched by its value, so 7.0 is 7, and TRUE is True. */
function readCategory(text, { categories, codes, groups, isText }) {
  const valueOf = (label) => {
    const word = ["false", "true"].indexOf(label.toLowerCase());
    return word >= 0 ? word : NUMBER.test(label) ? Number(label) : NaN;
  };
  const sameValue = (round) => categories.findIndex((label, i) => !isText[i] && valueOf(label) === round(valueOf(text)));
  const index = [categories.indexOf(text), sameValue(Number), sameValue(Math.fround)].find((found) => found >= 0);
  return codes[index] ?? new Map(groups).get(text) ?? UNSEEN;
}

const READERS = { number: readNumber, datetime: readDate, duration: readDuration, category: readCategory };

function readValue(text, column) {
  return text.trim() === "" ? NaN : READERS[column.kind](text.trim(), column);
}

function formatHint(column) {
  if (column.kind === "number") return "Write a number, such as 1250.5";
  if (column.kind === "duration") return "Write a duration, such as 2 days 04:30:00";
  if (column.hasZone) return "Write a time with its offset, such as 2024-03-31 14:30+02:00 or 2024-03-31 12:30 UTC";
  return "Write a date, such as 2024-03-31 or 2024-03-31 14:30";
}
