/** The peers' large size is smaller where ours would take them minutes, at no better a rate. */
type Sizes = [unit: string, small: number, large: number, peersLarge: number];

export const SIZES = {
  "map and gather": ["tasks", 100, 200_000, 4000],
  "submit, nothing captured": ["tasks", 100, 200_000, 2000],
  "submit, a fresh closure each": ["tasks", 100, 10_000, 2000],
  "1 kB records, in and out": ["tasks", 100, 20_000, 2000],
  "one task at a time": ["tasks", 10, 5000, 300],
  "a chain": ["tasks", 100, 50_000, 500],
  "a tree reduction": ["tasks", 128, 65_536, 2048],
  "1 ms tasks": ["tasks", 100, 2000, 1000],
  "100 µs tasks": ["tasks", 100, 20_000, 2000],
  "64 MiB results, made and fetched": ["MiB", 64, 512, 512],
  "submit, two arguments": ["tasks", 100, 100_000, 1000],
  "submit, one closure again and again": ["tasks", 100, 20_000, 1000],
  "class instances, in and out": ["tasks", 100, 50_000, 1000],
  asCompleted: ["tasks", 100, 200_000, 1000],
  stream: ["items", 100, 500_000, 1000],
  reduce: ["items", 100, 5_000_000, 1_000_000],
  "half of the tasks failing": ["tasks", 100, 20_000, 500],
  "tasks sharing 32 MiB": ["tasks", 100, 100_000, 1000],
  "1 ms tasks sharing 100,000 objects": ["tasks", 10, 2000, 100],
  "scatter, read by two tasks": ["MiB", 1, 256, 256],
  "a tree of 4 MiB results": ["MiB", 16, 512, 512],
  "an all-to-all shuffle": ["MiB", 1, 256, 256],
  "setup, then a map": ["tasks", 100, 200_000, 0],
  exec: ["programs", 10, 300, 300],
  "actor calls": ["calls", 100, 100_000, 2000],
  subtasks: ["tasks", 100, 200_000, 1000],
  "subtasks, nested": ["levels", 10, 1000, 100],
  "retries, priority and timeout": ["tasks", 100, 100_000, 1000],
  "a reservation": ["tasks", 100, 200_000, 1000],
  "rerun: false": ["tasks", 100, 3000, 1000],
  cancel: ["tasks", 100, 200_000, 1000],
} satisfies Record<string, Sizes>;

export type WorkloadName = keyof typeof SIZES;

/** What a system is asked to time, and the seconds that it answers with, by workload, size and repeat. */
export interface Order {
  repeats: number;
  sizes: Record<string, number[]>;
}

export interface Timings {
  version: string;
  seconds: Record<string, number[][] | undefined>;
}
