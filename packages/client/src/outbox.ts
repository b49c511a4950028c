import { isFull, sizeOf, type Carried, type FromClient, type Needs } from "@tsworker/protocol";

/** A client's messages since the last flush, in order. Neighbours of one type share a message. */
export class Outbox {
  private messages: FromClient[] = [];
  private last: FromClient | undefined;
  private entries = 0;
  private bytes = 0;

  /** Enough has gathered that it should go before this turn of the event loop ends. */
  get isFull(): boolean {
    return isFull(this.entries, this.bytes);
  }

  add(message: FromClient): void {
    this.messages.push((this.last = message));
  }

  addTask(id: number, call: number, args: Carried, needs: Needs | null): void {
    if (this.last?.type !== "submit") this.add({ type: "submit", tasks: { ids: [], calls: [], args: [], needs: [] } });
    const { tasks } = this.last as Extract<FromClient, { type: "submit" }>;
    tasks.ids.push(id);
    tasks.calls.push(call);
    tasks.args.push(args);
    tasks.needs.push(needs);
    this.count(args);
  }

  addOutcome(id: number, failed: boolean, value: Carried): void {
    if (this.last?.type !== "put" || this.isFull) {
      this.add({ type: "put", outcomes: { ids: [], failed: [], values: [] } });
      this.entries = this.bytes = 0;
    }
    const { outcomes } = this.last as Extract<FromClient, { type: "put" }>;
    outcomes.ids.push(id);
    outcomes.failed.push(failed);
    outcomes.values.push(value);
    this.count(value);
  }

  addRelease(id: number): void {
    if (this.last?.type === "release") this.last.ids.push(id);
    else this.add({ type: "release", ids: [id] });
  }

  take(): FromClient[] {
    const { messages } = this;
    this.messages = [];
    this.last = undefined;
    this.entries = this.bytes = 0;
    return messages;
  }

  private count(value: Carried): void {
    this.entries += 1;
    this.bytes += sizeOf(value);
  }
}
