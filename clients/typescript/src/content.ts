import { asError } from "./errors.js";
import * as json from "./json.js";
import { Rejected } from "./outcomes.js";

/** A message as the server gives it back. */
export interface ContentFields {
  id: string;
  deliveries: number;
  failures: number;
  body?: unknown;
  body_json?: string;
  body_base64?: string;
  headers?: Record<string, string>;
  type?: string;
  priority?: number;
  lane?: string;
  order_key?: string;
  dedup_key?: string;
  tag?: string;
  source?: { queue: string; id: string; dead_letter?: true };
  progress?: unknown;
  [other: string]: unknown;
}

const UNREAD = Symbol();

/** What a job and a record have in common. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- The program declares each queue's body.
export class Content<Body = unknown> {
  /** The message's id, which is the same in every delivery. */
  readonly id: string;
  readonly type: string | undefined;
  /** How often it was handed out. */
  readonly deliveries: number;
  /** How many deliveries counted against `max_failures`. */
  readonly failures: number;
  readonly headers: Record<string, string>;
  readonly priority: number;
  readonly lane: string | undefined;
  readonly orderKey: string | undefined;
  readonly dedupKey: string | undefined;
  readonly tag: string | undefined;
  /** The message of which this is a copy or a follow-up. */
  readonly source: ContentFields["source"];
  #body: unknown = UNREAD;

  constructor(
    readonly queue: string,
    /** All that the server has said, also what this release has no property for. */
    readonly fields: ContentFields,
  ) {
    this.id = fields.id;
    this.type = fields.type;
    this.deliveries = fields.deliveries;
    this.failures = fields.failures;
    this.headers = fields.headers ?? {};
    this.priority = fields.priority ?? 0;
    this.lane = fields.lane;
    this.orderKey = fields.order_key;
    this.dedupKey = fields.dedup_key;
    this.tag = fields.tag;
    this.source = fields.source;
  }

  /**
   * Parsed, if it was sent as JSON or its `content-type` says so. Otherwise the string or the bytes that were sent.
   * A body that should be JSON and is not throws `Rejected`, since no retry can mend that.
   */
  get body(): Body {
    if (this.#body === UNREAD) {
      this.#body = this.#read();
    }
    return this.#body as Body;
  }

  /** The body's bytes. */
  get raw(): Buffer {
    const { body, body_json, body_base64 } = this.fields;
    if (body_base64 !== undefined) {
      return Buffer.from(body_base64, "base64");
    }
    return Buffer.from(body_json ?? (typeof body === "string" ? body : json.encode("body", body)));
  }

  #read(): unknown {
    const { body, body_json, body_base64 } = this.fields;
    if (body_json === undefined && !this.#saysJson()) {
      return body_base64 === undefined ? body : this.raw;
    }
    try {
      return json.decode(body_json ?? new TextDecoder("utf-8", { fatal: true }).decode(this.raw));
    } catch (error) {
      throw new Rejected(`the body can't be read as JSON: ${asError(error).message}`);
    }
  }

  #saysJson(): boolean {
    return Object.entries(this.headers).some(
      ([name, value]) =>
        name.toLowerCase() === "content-type" && /^\s*(application\/|[^;]*\+)json\s*(;|$)/i.test(value),
    );
  }
}
