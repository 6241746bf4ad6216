// Only the type checker reads this file.

import * as declared from "confine-sandbox";
import source from "../lib/index.js";

// The declarations and the source have the same functions, with the same signatures.
type Declared = Omit<typeof declared, "default">;
export const sourceFits: Declared = source;
export const declarationsFit: typeof source = declared;

const result = declared.runConfined(["true"], { root: "work", maxMemory: "1G", env: process.env, timeoutMs: undefined });
export const exitCode: number | null = result.exitCode;
await declared.runConfinedAsync(["true"], { root: "work", onEvent: (event) => event.type === "denial" && event.denial.target });

// @ts-expect-error The root is required.
declared.runConfined(["true"], {});
// @ts-expect-error There is no such option.
declared.runConfined(["true"], { root: "work", allowNetwrok: true });
// @ts-expect-error A synchronous call cannot be canceled.
declared.runConfined(["true"], { root: "work", signal: AbortSignal.abort() });
// @ts-expect-error There is no such backend.
declared.detectBackend({ force: "none" });
