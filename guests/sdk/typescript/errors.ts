/** Thrown from a run, it becomes a Warning Event on the object. Any other error ends the run as a crash. */
export class Failure extends Error {
  /** Retrying will not help: wait until something changes. */
  readonly terminal: boolean;

  /** `reason` is one CamelCase word. */
  constructor(
    readonly reason: string,
    message: string,
    options: { terminal?: boolean } = {},
  ) {
    super(message);
    this.terminal = options.terminal ?? false;
  }
}

/** A refusal by the API server or the host. */
export class ApiError extends Failure {
  /** `code` is the HTTP status, or 0 if no answer came. */
  constructor(
    readonly code: number,
    reason: string,
    message: string,
    readonly details: unknown,
  ) {
    super(reason, message);
  }
}
