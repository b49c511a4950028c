import type { ViewState } from "./builtins.ts";
import type { Slot } from "./format.ts";

/** The widest element of a typed array. A shared span starts at a multiple of it, so views stay aligned. */
const ALIGNMENT = 8;

/** Counts a byte range towards the value's size, and returns the bytes or their placeholder. */
type AddBytes = (buffer: ArrayBufferLike, offset: number, length: number) => Uint8Array;

interface View {
  start: number;
  end: number;
  view: ArrayBufferView;
  state: ViewState;
}

/**
 * The typed arrays in one value. Each is normally serialized with only its own byte range. Those that overlap,
 * or whose buffer is in the value too, continue to share memory, as in a structured clone.
 */
export class Views {
  private readonly byBuffer = new Map<ArrayBufferLike, View[]>();
  private readonly addBytes: AddBytes;

  constructor(addBytes: AddBytes) {
    this.addBytes = addBytes;
  }

  add(view: ArrayBufferView): ViewState {
    const { buffer, byteOffset, byteLength } = view;
    // Throws for a detached buffer, while the writer still has its path.
    if (byteLength === 0) new Uint8Array(buffer, byteOffset, 0);
    const state: ViewState = { bytes: undefined };
    this.byBuffer.getOrInsert(buffer, []).push({ start: byteOffset, end: byteOffset + byteLength, view, state });
    return state;
  }

  addRange(buffer: ArrayBufferLike, start = 0, end = buffer.byteLength): Uint8Array {
    return this.addBytes(buffer, start, end - start);
  }

  /** Call after the last `add`. `findSlot` returns the slot of a buffer that the value already contains. */
  link(findSlot: (buffer: object) => Slot, addBuffer: (buffer: ArrayBuffer) => Slot): void {
    for (const [buffer, views] of this.byBuffer) {
      const bufferSlot = findSlot(buffer);
      if (bufferSlot) {
        shareBuffer(views, bufferSlot, 0);
        for (const { view, state } of views) if (tracksLength(view)) state.shared!.pop();
        continue;
      }
      for (const { start, end, members } of groupOverlapping(views)) {
        const base = start - (start % ALIGNMENT);
        if (members.length === 1) members[0]!.state.bytes = this.addRange(buffer, start, end);
        else shareBuffer(members, addBuffer(copyRange(buffer, base, start, end)), base);
      }
    }
  }
}

/** Whether a view grows and shrinks with its buffer. The only way to detect that is to resize a copy. */
export function tracksLength(view: ArrayBufferView): boolean {
  const { buffer, byteOffset, byteLength } = view as ArrayBufferView<ArrayBuffer>;
  if (!buffer.resizable) return false;
  const copy = structuredClone(view) as Uint8Array<ArrayBuffer> | DataView<ArrayBuffer>;
  copy.buffer.resize(byteLength > 0 ? byteOffset : Math.min(buffer.maxByteLength, byteOffset + ALIGNMENT));
  try {
    // Each throws for a view of fixed length that its buffer no longer covers.
    return (copy instanceof DataView ? copy : copy.slice()).byteLength !== byteLength;
  } catch {
    return false;
  }
}

interface Span {
  start: number;
  end: number;
  members: View[];
}

function groupOverlapping(views: View[]): Span[] {
  const groups: Span[] = [];
  for (const view of views.sort((a, b) => a.start - b.start)) {
    const group = groups.at(-1);
    if (group && view.start < group.end) {
      group.members.push(view);
      group.end = Math.max(group.end, view.end);
    } else groups.push({ start: view.start, end: view.end, members: [view] });
  }
  return groups;
}

/** The padding before `start` stays zero: in a pooled buffer those bytes belong to another view. */
function copyRange(buffer: ArrayBufferLike, base: number, start: number, end: number): ArrayBuffer {
  const copy = new Uint8Array(end - base);
  copy.set(new Uint8Array(buffer, start, end - start), start - base);
  return copy.buffer;
}

function shareBuffer(views: View[], buffer: Slot, base: number): void {
  for (const { start, end, state } of views) state.shared = [buffer, start - base, end - start];
}
