/** Writes and reads the values of one Temporal class, exactly. Stored checkpoints depend on each text format, so none may change. */
export interface TemporalClass<T = object> {
  name: string;
  prototype: object;
  toText(this: void, value: T): string;
  fromText(this: void, text: string): T;
}

const DURATION_FIELDS = [
  ...(["years", "months", "weeks", "days", "hours", "minutes", "seconds"] as const),
  ...(["milliseconds", "microseconds", "nanoseconds"] as const),
];

function defineTemporalClass<T extends object>(
  { name, prototype }: { name: string; prototype: T },
  fromText: (text: string) => T,
  toText: (value: T) => string = (value) => prototype.toString.call(value),
): TemporalClass {
  return { name: `Temporal.${name}`, prototype, toText, fromText };
}

/** A PlainYearMonth or PlainMonthDay has a full ISO reference date, which `from` would replace with its default. */
function parseIsoDate(text: string): [year: number, month: number, day: number, calendar: string] {
  const [, year, month, day, calendar] = /^(.+)-(\d\d)-(\d\d)\[u-ca=(.+)\]$/.exec(text)!;
  return [Number(year), Number(month), Number(day), calendar!];
}

function createFullDateFormatter(Class: {
  prototype: Temporal.PlainYearMonth | Temporal.PlainMonthDay;
}): (value: object) => string {
  return (value) => Class.prototype.toString.call(value, { calendarName: "always" });
}

function listTemporalClasses(): TemporalClass[] {
  const { Duration, Instant, PlainDate, PlainDateTime, PlainMonthDay, PlainTime, PlainYearMonth, ZonedDateTime } =
    Temporal;
  return [
    defineTemporalClass(Instant, (text) => Instant.from(text)),
    defineTemporalClass(PlainDate, (text) => PlainDate.from(text)),
    defineTemporalClass(PlainTime, (text) => PlainTime.from(text)),
    defineTemporalClass(PlainDateTime, (text) => PlainDateTime.from(text)),
    // `toString` would balance the smaller units into seconds.
    defineTemporalClass(
      Duration,
      (text) => new Duration(...text.split(" ").map(Number)),
      (value) => DURATION_FIELDS.map((field) => Reflect.get(Duration.prototype, field, value)).join(" "),
    ),
    // `toString` would round the offset, and parsing it depends on the reader's time zone rules.
    defineTemporalClass(
      ZonedDateTime,
      (text) => {
        const [nanoseconds, zone, calendar] = text.split(" ");
        return new ZonedDateTime(BigInt(nanoseconds!), zone!, calendar);
      },
      ({ epochNanoseconds, timeZoneId, calendarId }) => `${epochNanoseconds} ${timeZoneId} ${calendarId}`,
    ),
    defineTemporalClass(
      PlainYearMonth,
      (text) => {
        const [year, month, day, calendar] = parseIsoDate(text);
        return new PlainYearMonth(year, month, calendar, day);
      },
      createFullDateFormatter(PlainYearMonth),
    ),
    defineTemporalClass(
      PlainMonthDay,
      (text) => {
        const [year, month, day, calendar] = parseIsoDate(text);
        return new PlainMonthDay(month, day, calendar, year);
      },
      createFullDateFormatter(PlainMonthDay),
    ),
  ];
}

/** Some builds of Node, such as conda-forge's, have no Temporal. */
export const TEMPORAL_CLASSES = "Temporal" in globalThis ? listTemporalClasses() : [];
