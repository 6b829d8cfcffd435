import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

/** The two joined by a dash, as a name that any kind accepts. If it has to be altered, it ends in a hash. */
export function childName(base: string, suffix: string): string {
  const text = `${base}-${suffix}`;
  const name = text
    .replace(/[^a-zA-Z0-9]/gu, "-")
    .toLowerCase()
    .replace(/^(?![a-z])/, "x");
  if (name === text && name.length <= 63 && !name.endsWith("-")) return name;
  const hash = bytesToHex(sha256(new TextEncoder().encode(text))).slice(0, 8);
  return `${name.slice(0, 54).replace(/-+$/, "")}-${hash}`;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

/** `conditions` with one added or replaced. Its transition time moves only if its status changes. */
export function withCondition(conditions: readonly Condition[] | undefined, condition: Condition): Condition[] {
  const all = [...(conditions ?? [])];
  const old = all.find((it) => it.type === condition.type);
  const since = old?.status === condition.status ? old.lastTransitionTime : undefined;
  const now = new Date().toISOString().replace(/\.\d+/, "");
  all[old ? all.indexOf(old) : all.length] = { message: "", ...condition, lastTransitionTime: since ?? now };
  return all;
}
