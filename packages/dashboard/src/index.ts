export { readProfile, type ProfileOptions } from "./profile/read-profile.ts";
export type * from "./profile/tables.ts";
export { writeOrderedReport, writeReport, type ReportOptions } from "./report/write-report.ts";
export { serveDashboard } from "./live/server.ts";
