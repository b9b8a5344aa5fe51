// Times in words, in the browser's own zone and habits. Every time is in seconds since 1970.
export const HOUR = 3600;
export const DAY = 24 * HOUR;

// Each is slow to make, so that waits for its first use.
function formatter(options) {
  let format;
  return (timeS) => {
    format ??= new Intl.DateTimeFormat([], options);
    return format.format(timeS * 1000);
  };
}

export const hourOf = formatter({ hour: "numeric" });
export const minuteOf = formatter({ hour: "numeric", minute: "2-digit" });
export const shortDayOf = formatter({ weekday: "short" });
export const dayOfMonth = formatter({ day: "numeric", month: "short" });
export const monthOf = formatter({ month: "short" });
export const yearOf = formatter({ year: "numeric" });
export const fullDateOf = formatter({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const weekdayOf = formatter({ weekday: "long" });
const dateOf = formatter({ weekday: "short", day: "numeric", month: "short" });

export const asDate = (timeS) => new Date(timeS * 1000);
const clockOf = (timeS) => (asDate(timeS).getMinutes() ? minuteOf : hourOf)(timeS);

// A weekday is enough only while it cannot be taken for another week's.
export function when(timeS, nowS) {
  if (Math.abs(timeS - nowS) < 3 * DAY) return `${weekdayOf(timeS)} ${clockOf(timeS)}`;
  const day = yearOf(timeS) === yearOf(nowS) ? dateOf(timeS) : fullDateOf(timeS);
  return `${day}, ${clockOf(timeS)}`;
}

export function duration(seconds) {
  const minutes = Math.max(0, Math.round(seconds / 60));
  if (minutes < 90) return `${minutes} min`;
  return seconds < 2 * DAY ? `${Math.round(seconds / HOUR)} h` : `${Math.round(seconds / DAY)} days`;
}

export const age = (ageS) => (ageS == null ? "age unknown" : `read ${duration(ageS)} ago`);

export function heard(heardS, nowS) {
  return heardS == null ? "Last heard at an unknown time" : `Last heard ${duration(nowS - heardS)} ago`;
}

// Whole days are counted on the calendar, since one may have 23 or 25 hours.
export function midnight(timeS, daysLater = 0) {
  const date = asDate(timeS);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysLater).getTime() / 1000;
}
