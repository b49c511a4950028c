import type { Amounts, AssignedCall } from "@tsworker/protocol";
import { createSlot, type Command, type Slot, type State, type ThreadProfile } from "./state.ts";

/** A client's threads beyond two for each core, for tasks that cannot share one. Past these they share after all. */
const SPARE_THREADS = 8;

/** Idle threads beyond one for each core and GPU are limited to one for this much of the worker's memory. */
const MEMORY_BYTES_PER_EXTRA_THREAD = 128 * 2 ** 20;
const MIN_EXTRA_THREADS = 2;
const MAX_EXTRA_THREADS_PER_CORE = 64;

/** A new thread is not evicted for this long, or two clients could evict each other's before either ran a task. */
const EVICTION_GRACE_MS = 2000;

export interface SlotRequest {
  call: AssignedCall;
  reserves: Amounts;
  /** Whether the task may run in a thread in which other tasks wait for futures. */
  mayShare: boolean;
  nowMs: number;
}

/**
 * Returns an idle slot whose thread suits the call, and applies the call's working directory to the state. Otherwise it
 * adds the commands that start such a thread, and returns `undefined`.
 */
export function acquireSlot(state: State, request: SlotRequest, commands: Command[]): Slot | undefined {
  const { call, reserves, mayShare, nowMs } = request;
  const { directory, profile } = state.getRequirements(call);
  const mayUseWorkerProcess = !profile.needsOwnProcess && canUseDirectory(state, call.client, directory);
  const usesGpu = reserves.gpus > 0;
  const compatibleSlots = state.slots.filter(
    (slot) =>
      !slot.isVacant &&
      slot.profile.key === profile.key &&
      (slot.owner ?? call.client) === call.client &&
      (slot.hasOwnProcess ? slot.lenders.size === 0 || slot.directory === directory : mayUseWorkerProcess) &&
      (slot.gpuIndex === undefined ? !usesGpu : usesGpu && !isGpuBusy(state, slot.gpuIndex)),
  );
  const idleSlots = compatibleSlots.filter((slot) => !slot.isStarting && !isBusy(state, slot));
  if (idleSlots.length > 1) idleSlots.sort((first, second) => getRank(first) - getRank(second));
  const mustShare = usesGpu || compatibleSlots.length >= 2 * state.offer.cores + SPARE_THREADS;
  const slot =
    idleSlots.find(({ lenders }) => lenders.size === 0) ??
    idleSlots.find(({ waryLenders }) => mayShare && waryLenders === 0) ??
    (mustShare ? idleSlots[0] : undefined);
  if (slot) {
    slot.directory = directory;
    slot.evictableAfterMs = nowMs;
    if (!slot.hasOwnProcess) state.directory = directory;
    return slot;
  }

  const requiredCount = idleSlots.length > 0 || usesGpu ? 1 : countRunnableTasks(state, request);
  for (let count = compatibleSlots.filter(({ isStarting }) => isStarting).length; count < requiredCount; count++) {
    if (countThreads(state) >= getThreadLimit(state)) commands.push(...evictThreads(state, 1, nowMs));
    const gpuIndex = usesGpu ? chooseGpu(state) : undefined;
    commands.push(addThread(state, profile, gpuIndex, !mayUseWorkerProcess, nowMs + EVICTION_GRACE_MS));
  }
  return undefined;
}

/** Makes `client` the owner of the slot's thread. After an eviction, the scheduler is told which clients have threads. */
export function claimThread(state: State, slot: Slot, client: number): Command[] {
  slot.owner = client;
  if (!state.hasEvictedThread) return [];
  state.hasEvictedThread = false;
  const clients = state.slots.flatMap(({ owner }) => owner ?? []);
  return [{ type: "report", message: { type: "thread-owners", clients } }];
}

/** Ends the idle threads of clients that have disconnected. New ones take their place, ready for the next client. */
export function removeObsoleteThreads(state: State): Command[] {
  const commands: Command[] = [];
  for (const slot of state.obsoleteSlots) {
    if (!isRemovable(state, slot)) continue;
    commands.push(removeThread(state, slot));
    if (countThreads(state) < getBaseThreadCount(state))
      commands.push(addThread(state, state.defaultProfile, slot.gpuIndex, false, -Infinity));
  }
  return commands;
}

/** Ends the least recently used idle threads, down to one thread for each core and GPU. */
export function evictExtraThreads(state: State, nowMs: number): Command[] {
  return evictThreads(state, Math.max(0, countThreads(state) - getBaseThreadCount(state)), nowMs);
}

/** The threads of a process share its working directory. Even an idle one may have timers that use relative paths. */
function canUseDirectory(state: State, client: number, directory: string | undefined): boolean {
  return (
    directory === state.directory ||
    state.slots.every(
      (slot) =>
        slot.hasOwnProcess || ((slot.owner ?? client) === client && slot.lenders.size === 0 && !isBusy(state, slot)),
    )
  );
}

/** Lower is better: the client's own thread has its modules loaded, and the worker process shares large values. */
function getRank({ owner, hasOwnProcess }: Slot): number {
  return (owner === undefined ? 2 : 0) + (hasOwnProcess ? 1 : 0);
}

function isBusy({ resumed }: State, slot: Slot): boolean {
  return Boolean(slot.batch ?? slot.actor) || (resumed.size > 0 && resumed.values().some((task) => task.slot === slot));
}

function isRemovable(state: State, slot: Slot): boolean {
  return !slot.isVacant && !slot.isStarting && slot.lenders.size === 0 && !isBusy(state, slot);
}

function isGpuBusy(state: State, gpuIndex: number): boolean {
  return state.slots.some((slot) => slot.gpuIndex === gpuIndex && isBusy(state, slot));
}

/** Among the free GPUs, the one with the fewest threads, since each may hold device memory. */
function chooseGpu(state: State): number {
  const getCost = (gpuIndex: number): number =>
    isGpuBusy(state, gpuIndex) ? Infinity : state.slots.filter((slot) => slot.gpuIndex === gpuIndex).length;
  const costs = Array.from({ length: state.offer.gpus }, (_, gpuIndex) => getCost(gpuIndex));
  return costs.indexOf(Math.min(...costs));
}

/** How many threads the call's client could use at once, so that they start in parallel. */
function countRunnableTasks(state: State, { call, reserves }: SlotRequest): number {
  const freeCoreCount = state.offer.cores - state.slots.filter((slot) => isBusy(state, slot)).length;
  const maxCount = Math.floor(freeCoreCount / reserves.cores);
  let count = 0;
  while (count < maxCount && state.backlog.peekAt(count)?.call.client === call.client) count += 1;
  return Math.max(1, count);
}

function countThreads({ slots }: State): number {
  return slots.filter(({ isVacant }) => !isVacant).length;
}

function getBaseThreadCount({ offer }: State): number {
  return offer.cores + offer.gpus;
}

/** Threads that hold an actor or a waiting task are never evicted, so the count can exceed this. */
function getThreadLimit(state: State): number {
  const { memoryBytes, cores } = state.offer;
  const extraCount = Math.min(memoryBytes / MEMORY_BYTES_PER_EXTRA_THREAD, MAX_EXTRA_THREADS_PER_CORE * cores);
  return getBaseThreadCount(state) + Math.max(MIN_EXTRA_THREADS, Math.floor(extraCount));
}

function evictThreads(state: State, maxCount: number, nowMs: number): Command[] {
  const commands = state.slots
    .filter((slot) => isRemovable(state, slot) && slot.evictableAfterMs <= nowMs)
    .sort((first, second) => first.evictableAfterMs - second.evictableAfterMs || 0)
    .slice(0, maxCount)
    .map((slot) => removeThread(state, slot));
  state.hasEvictedThread ||= commands.length > 0;
  return commands;
}

function addThread(
  { slots }: State,
  profile: ThreadProfile,
  gpuIndex: number | undefined,
  hasOwnProcess: boolean,
  evictableAfterMs: number,
): Command {
  const index = slots.find(({ isVacant }) => isVacant)?.index ?? slots.length;
  slots[index] = { ...createSlot(index, profile, gpuIndex), hasOwnProcess, evictableAfterMs };
  return { type: "add-thread", slot: index };
}

function removeThread(state: State, slot: Slot): Command {
  state.obsoleteSlots.delete(slot);
  state.slots[slot.index] = { ...createSlot(slot.index, slot.profile, undefined), isVacant: true };
  return { type: "remove-thread", slot: slot.index };
}
