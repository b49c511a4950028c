export type { Demand } from "./core/demand.ts";
export { Scheduler, type SchedulerSettings } from "./server.ts";
export { decodeFile, decodeFrame, parseLogFileName } from "./event-log/format.ts";
export type { Cause, Frame, LogEvent, LoggedPlace } from "./event-log/format.ts";
export type { Recorder } from "./event-log/recorder.ts";
export { ABSENT, Field, FIELD_COUNT, forEachRecord, Kind } from "./event-log/records.ts";
