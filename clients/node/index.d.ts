/** Runs argv confined, and waits for it. It never throws: read `status`. */
export function runConfined(argv: readonly string[], options: Options): Result;

/** Runs argv confined. It never throws or rejects: read `status`. */
export function runConfinedAsync(argv: readonly string[], options: AsyncOptions): Promise<Result>;

/** Whether a backend works on this host. The answer is cached, yes or no. */
export function sandboxAvailable(): boolean;

/** The backend that a run would use, or `force` if that one works. Otherwise "disabled". It is cached. */
export function detectBackend(options?: { force?: Backend | undefined }): Backend;

/** Forgets what detectBackend and sandboxAvailable have found. */
export function resetCapabilityCache(): void;

export type Backend = "namespace" | "landlock" | "userspace" | "disabled";

/** Bytes, or text such as "256M". Infinity lifts the limit. */
export type Size = number | string;
/** Seconds, or text such as "500ms". Infinity lifts the limit. */
export type Time = number | string;
export type OneOrMore<T> = T | readonly T[];
export type Optional<T> = { [K in keyof T]?: T[K] | undefined };

/** The flags of `confine run`, in camel case. `confine run --help` describes each. */
export interface Policy {
  dir: string;
  /** Values by name, or a list of "NAME=VALUE" and of names to pass on from this process. */
  env: Readonly<Record<string, string | number | boolean | undefined>> | readonly string[];
  scratch: boolean;
  preset: OneOrMore<string>;
  policy: OneOrMore<string>;
  report: string;
  events: string;
  passFd: OneOrMore<number>;
  overlay: string;
  write: OneOrMore<string>;
  read: OneOrMore<string>;
  protect: OneOrMore<string>;
  hide: OneOrMore<string>;
  readScope: "host" | "system";
  privateTmp: boolean;
  allowDevice: OneOrMore<string>;
  allowHost: OneOrMore<string>;
  allowHttp: OneOrMore<string>;
  secret: OneOrMore<string>;
  ask: boolean;
  allowPort: OneOrMore<number>;
  publish: OneOrMore<number>;
  allowSocket: OneOrMore<string>;
  sshAgent: boolean;
  allowNetwork: boolean;
  timeout: Time;
  maxCpu: Time;
  maxMemory: Size;
  maxProcs: number;
  maxFileSize: Size;
  maxAddressSpace: Size;
  maxOpenFiles: number;
  maxOutput: Size;
  maxTotalOutput: Size;
  maxStack: Size;
  observe: "all" | "exact" | "writes" | "off";
  tolerate: OneOrMore<string>;
  backend: Backend;
  strict: boolean;
}

/** Each is a positive number. Only Infinity lifts one. */
export interface Limits {
  maxProcs?: number | undefined;
  maxFileSizeKb?: number | undefined;
  maxAddressSpaceKb?: number | undefined;
}

export interface Options extends Optional<Policy> {
  /** The one folder that the command may write to. It has no default. */
  root: string;
  /** Wall-clock time: a positive number, or Infinity. The default is 60,000. */
  timeoutMs?: number | undefined;
  /** The only backend to try. */
  force?: Backend | undefined;
  /** The command's whole input. The default is none. */
  stdin?: string | Uint8Array | undefined;
  limits?: Limits | undefined;
}

export interface AsyncOptions extends Options {
  /** Aborting kills the whole tree. The result is "error", with the reason "canceled". */
  signal?: AbortSignal | undefined;
  /** Gets each event as it happens. What it throws becomes a warning, and the run goes on. */
  onEvent?: ((event: RunEvent) => unknown) | undefined;
}

export type RunEvent = { version: number; timeMs: number } & (
  | { type: "started" }
  | { type: "denial"; denial: Denial }
  | { type: "finished"; result: Result }
);

/** The first that applies. */
export type Status = "disabled" | "error" | "timeout" | "blocked" | "nonzero" | "ok";

export interface Result {
  version: number;
  status: Status;
  /** The cause of "disabled" and "error", and otherwise null. */
  reason: Reason | null;
  /** False only if the command certainly never began. */
  started: boolean;
  exitCode: number | null;
  signal: string | null;
  stdout: string;
  /** If nothing started, the reason's message. */
  stderr: string;
  /** The exact bytes, present only if they are not UTF-8. */
  stdoutBase64?: string;
  stderrBase64?: string;
  /** A stream passed maxOutput. */
  truncated: boolean;
  timedOut: boolean;
  /** Something that is not tolerated was refused. */
  denied: boolean;
  denials: Denial[];
  /** With "stderr", denials come from the command's own text, which it can hide or fake. */
  denialSource: "kernel" | "stderr";
  /** The limits and reports that this host could not give. */
  unsupported: string[];
  usage: Usage;
  warnings: string[];
  backend: Backend;
}

export interface Reason {
  code: "invalid" | "unavailable" | "setup" | "canary" | "not-found" | "not-executable" | "canceled" | "internal";
  message: string;
  hint: string;
}

export interface Denial {
  op: "write" | "metadata" | "read" | "connect" | "signal" | "syscall" | "limit";
  /** It comes from the command: escape it before display. */
  target: string;
  count: number;
  tolerated: boolean;
  /** The narrowest flag that would allow it, or "". */
  hint: string;
  /** Why the hint is --tolerate, if it is. */
  why?: string;
}

export interface Usage {
  wallMs: number;
  cpuMs: number;
  peakMemoryBytes: number;
  memoryMethod: "none" | "cgroup" | "sampling" | "rusage";
}
