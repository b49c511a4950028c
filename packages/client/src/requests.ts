import { TsworkerError, type Fault } from "@tsworker/protocol";

interface Request {
  resolve(answer: never): void;
  reject(error: Error): void;
}

/** The questions to the scheduler that have no answer yet. */
export class Requests {
  /** Its core answers in order, and its host's services by id. */
  private readonly inOrder: Request[] = [];
  private readonly byId = new Map<number, Request>();

  get size(): number {
    return this.inOrder.length + this.byId.size;
  }

  add<T>(id?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      if (id === undefined) this.inOrder.push({ resolve, reject });
      else this.byId.set(id, { resolve, reject });
    });
  }

  answerNext(value: unknown): void {
    this.inOrder.shift()?.resolve(value as never);
  }

  answer({ id, value, fault }: { id: number; value?: unknown; fault?: Fault }): void {
    if (fault) this.byId.get(id)?.reject(new TsworkerError(fault.code, fault.message));
    else this.byId.get(id)?.resolve(value as never);
    this.byId.delete(id);
  }

  failAll({ code, message }: Fault): void {
    for (const request of [...this.inOrder.splice(0), ...this.byId.values()])
      request.reject(new TsworkerError(code, message));
    this.byId.clear();
  }
}
