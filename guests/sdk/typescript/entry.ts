/** The exports of a compiled guest, which call the default export of its `src/main.ts`. */

// First, since the guest's top level may use them.
import "./engine/globals";

import module from "trimtab:main";

import { hooks } from "./hooks";
import type { Module } from "./module";

// The guest's own type of config is its business.
export const { guest, webhooks } = hooks(module as (config: unknown) => Module, trace);

function trace(error: unknown): string {
  const frames = error instanceof Error ? (error.stack ?? "").split("\n").filter(Boolean) : [];
  return String(error) + frames.map((frame) => ` ${frame.trim().replace(/\(.*\//, "(")}`).join("");
}
