/**
 * Write Trimtab guests in TypeScript.
 *
 * A guest is a file `src/main.ts` whose default export is a function from its config to a {@link Module}.
 * Every call is synchronous.
 */

export * from "./context";
export * from "./errors";
export * from "./helpers";
export * from "./kinds";
export * from "./module";
