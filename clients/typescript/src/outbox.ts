import { asError, Invalid } from "./errors.js";
import type { Message, MessageOptions } from "./message.js";
import { cancel, insert, type Statement } from "./outbox-sql.js";
import type { BodyOf, QueueName, Queues } from "./queues.js";
import { recordings, recordSend } from "./recording.js";

interface Prisma {
  $executeRawUnsafe(sql: string, ...parameters: string[]): PromiseLike<unknown>;
}

interface PostgresJs {
  unsafe(sql: string, parameters: string[]): PromiseLike<unknown>;
}

interface NodePostgres {
  query(sql: string, parameters: string[]): PromiseLike<unknown>;
}

/** What has the transaction: a client of node-postgres, the `sql` of postgres.js's `begin`, or Prisma's `tx`. */
export type Transaction = Prisma | PostgresJs | NodePostgres;

/** For Prisma it is Prisma's own promise, so that it may stand in the list of a `$transaction`. */
type Executed<Tx> = Tx extends Prisma ? ReturnType<Tx["$executeRawUnsafe"]> : Promise<void>;

/**
 * Sends messages in your own PostgreSQL transaction, so that they go if and only if that commits. A server that is
 * started with `--outbox URL` moves the rows to their queues.
 *
 * A message that is wrong rejects before any statement has run, so the transaction can go on.
 */
export interface Outbox<Q = Queues> {
  send<Tx extends Transaction, Name extends QueueName<Q>>(
    tx: Tx,
    queue: Name,
    body: BodyOf<Q, Name>,
    options?: MessageOptions,
  ): Executed<Tx>;

  /** Sends messages in their order, with one statement. */
  sendMany<Tx extends Transaction, Name extends QueueName<Q>>(
    tx: Tx,
    queue: Name,
    messages: Iterable<Message<BodyOf<Q, Name>>>,
  ): Executed<Tx>;

  /** Cancels the messages that were sent with a tag until now, if the transaction commits. */
  cancel<Tx extends Transaction>(tx: Tx, queue: QueueName<Q>, tag: string): Executed<Tx>;

  /** The same outbox, checked against an interface of your own. */
  typed<Own>(): Outbox<Own>;
}

export const outbox: Outbox = {
  send: (tx, queue, body, options) => sendMany(tx, queue, [{ ...options, body }]),
  sendMany,
  cancel: (tx, queue, tag) => execute(tx, () => cancel(queue, tag)),
  typed: <Own>() => outbox as unknown as Outbox<Own>,
};

function sendMany<Tx extends Transaction>(tx: Tx, queue: string, messages: Iterable<Message>): Executed<Tx> {
  return execute(tx, () => {
    const all = Array.from(messages);
    const statement = insert(queue, all);
    const recording = recordings.at(-1);
    if (recording) {
      all.forEach((message) => recordSend(recording, queue, message, true));
    }
    return statement;
  });
}

function execute<Tx extends Transaction>(tx: Tx, prepare: () => Statement): Executed<Tx> {
  try {
    const statement = prepare();
    return (recordings.length > 0 ? Promise.resolve() : run(tx, statement)) as Executed<Tx>;
  } catch (error) {
    return Promise.reject(asError(error)) as Executed<Tx>;
  }
}

function run(tx: Partial<Prisma & PostgresJs & NodePostgres> | undefined, { sql, parameters }: Statement): unknown {
  if (typeof tx?.$executeRawUnsafe === "function") {
    return tx.$executeRawUnsafe(sql, ...parameters);
  }
  // postgres.js sends a query only once it is awaited, so that is done here and now.
  if (typeof tx?.unsafe === "function") {
    return tx.unsafe(sql, parameters).then(() => undefined);
  }
  if (typeof tx?.query === "function") {
    return tx.query(sql, parameters).then(() => undefined);
  }
  throw new Invalid(
    "tx: it is no transaction of node-postgres, postgres.js or Prisma; " +
      "for another library, give { query: (sql, parameters) => … }",
  );
}
