import { Content, type ContentFields } from "./content.js";

/** A later server may have other states. */
export type State =
  | "scheduled"
  | "blocked"
  | "ready"
  | "leased"
  | "retrying"
  | "accepted"
  | "done"
  | "cancelled"
  | "dead"
  | (string & {});

/** One delivery that has ended. */
export interface Attempt {
  delivery: number;
  at: string;
  ended_at: string;
  outcome: string;
  worker?: string;
  error?: string;
}

export interface RecordFields extends ContentFields {
  state: State;
  history: Attempt[];
  result?: unknown;
  last_error?: string;
  dead_reason?: string;
}

/** A message with all that has happened to it. `fields` has the rest, as the API names it. */
export class MessageRecord<Body = unknown> extends Content<Body> {
  readonly state: State;
  /** What its handler returned. */
  readonly result: unknown;
  /** How far a handler last said that it had come. */
  readonly progress: unknown;
  readonly lastError: string | undefined;
  readonly deadReason: string | undefined;
  /** Its first failure and its last ten deliveries that have ended, oldest first. */
  readonly history: Attempt[];

  constructor(queue: string, fields: RecordFields) {
    super(queue, fields);
    this.state = fields.state;
    this.result = fields.result;
    this.progress = fields.progress;
    this.lastError = fields.last_error;
    this.deadReason = fields.dead_reason;
    this.history = fields.history;
  }
}
