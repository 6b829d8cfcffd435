/** What authors expect of JavaScript, and QuickJS lacks. */

import structuredClone from "@ungap/structured-clone";
import { type Level, log } from "trimtab:reconciler/report@0.1.0";
import { getRandomBytes } from "wasi:random/random@0.2.0";
import { URL, URLSearchParams } from "whatwg-url-minimum";

import { TextDecoder, TextEncoder } from "./text";

// A compiled guest's top level runs while it is built, when there is no host to call.
let hasHost = false;
const randomAtBuild = Math.random;

export function begin(): void {
  hasHost = true;
}

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  if (!hasHost) throw new Error("every run would get these same random values; draw them inside a function");
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(getRandomBytes(BigInt(array.byteLength)));
  return array;
}

function randomUUID(): string {
  const bytes = getRandomValues(new Uint8Array(16));
  const marked = bytes.map((byte, at) => (at === 6 ? (byte & 0x0f) | 0x40 : at === 8 ? (byte & 0x3f) | 0x80 : byte));
  const hex = Array.from(marked, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

// The engine's own would start every run from the seed that it had when it was built.
Math.random = (): number =>
  hasHost ? Number(getRandomValues(new DataView(new ArrayBuffer(8))).getBigUint64(0) >> 11n) / 2 ** 53 : randomAtBuild();

function show(value: unknown): string {
  try {
    if (typeof value === "object" && !(value instanceof Error)) return JSON.stringify(value);
  } catch {
    // It holds itself or a BigInt, and is shown as any other value.
  }
  return String(value);
}

function writer(level: Level): (...values: unknown[]) => void {
  return (...values) => {
    if (hasHost) log(level, values.map(show).join(" "), "");
  };
}

const [debug, info, warn, error] = (["debug", "info", "warn", "error"] as const).map(writer);
Object.assign(globalThis, {
  console: { debug, log: info, info, warn, error },
  crypto: { getRandomValues, randomUUID },
  structuredClone,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
});
