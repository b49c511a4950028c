import { isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import { TsworkerError } from "../errors.ts";
import { line, listOf, wholeNumber, type ParsedOptions } from "../options.ts";
import { invalidOption, parseDuration } from "../units.ts";

/** Long, since a node can stall on its file system for a while. A process that dies is noticed at once anyway. */
const DEFAULT_HEARTBEAT_TIMEOUT_MS = 60_000;

export const DEFAULT_DEATH_TIMEOUT_MS = 60_000;

const portNumber = wholeNumber(0, 65_535);

export interface ListenSettings {
  /** Every interface if undefined. */
  host: string | undefined;
  /** The first that is free is taken. Port 0 is any. */
  ports: { first: number; last: number };
  /** What peers are told, if that is not where it listens. */
  advertised?: { addresses: string[]; port: number | undefined };
  heartbeatTimeoutMs: number;
}

export const LISTEN_OPTIONS = {
  host: line,
  port: parsePorts,
  advertise: parseAdvertised,
  interface: addressOf,
  heartbeatTimeout: parseDuration,
};

/** `TSWORKER_HOST` lets a site choose the address without editing anyone's script. */
export function listenSettings(
  options: ParsedOptions<typeof LISTEN_OPTIONS>,
  defaultHost = process.env.TSWORKER_HOST || undefined,
): ListenSettings {
  if (options.host !== undefined && options.interface !== undefined) {
    throw new TsworkerError(
      "INVALID_OPTION",
      "Give either host or interface, since each says where the scheduler listens.",
    );
  }
  return {
    host: options.host ?? options.interface ?? defaultHost,
    ports: options.port ?? { first: 0, last: 0 },
    advertised: options.advertise,
    heartbeatTimeoutMs: options.heartbeatTimeout ?? DEFAULT_HEARTBEAT_TIMEOUT_MS,
  };
}

/** 9000, "9000-9010" or [9000, 9010]. */
function parsePorts(value: unknown, name: string): ListenSettings["ports"] {
  const match = typeof value === "string" && /^(\d+)(?: ?[-:] ?(\d+))?$/.exec(value.trim());
  const ends: unknown[] = match ? [Number(match[1]), Number(match[2] ?? match[1])] : [value].flat();
  const [first = NaN, last = first, ...rest] = ends.map((end) =>
    typeof end === "number" ? portNumber(end, name) : NaN,
  );
  if (!(first <= last) || rest.length > 0)
    throw invalidOption(name, value, 'give a port, or a range such as "9000-9010"');
  return { first, last };
}

/** Names or addresses, with a port if a tunnel or a gateway changes that too. */
function parseAdvertised(value: unknown, name: string): ListenSettings["advertised"] {
  const ports = new Set<number | undefined>();
  const addresses = listOf(line)([value].flat(), name).map((given) => {
    const [, inBrackets, plain, port] = /^(?:\[(.+)\]|([\w.-]+))(?::(\d+))?$/.exec(given) ?? [];
    const address = isIPv6(given) ? given : (inBrackets ?? plain);
    if (!address) throw invalidOption(name, given, 'give a name or an address, as in "login1" or "10.0.0.1:9000"');
    ports.add(port === undefined ? undefined : portNumber(Number(port), `port in ${name}`));
    return address;
  });
  if (ports.size !== 1) throw invalidOption(name, value, "give one or more addresses, all with the same port or none");
  return { addresses, port: [...ports][0] };
}

function addressOf(value: unknown, name: string): string {
  const usable = new Map<unknown, string>();
  for (const [device, entries = []] of Object.entries(networkInterfaces())) {
    const entry = entries.find(({ family }) => family === "IPv4") ?? entries.find(({ scopeid }) => scopeid === 0);
    if (entry) usable.set(device, entry.address);
  }
  const address = usable.get(value);
  if (address === undefined)
    throw invalidOption(name, value, `the usable ones on this host are ${[...usable.keys()].join(", ")}`);
  return address;
}
