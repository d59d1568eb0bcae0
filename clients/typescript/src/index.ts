export { Client, type ClientOptions, type ResultOptions, type Selector } from "./client.js";
export type { Content } from "./content.js";
export {
  BatchError,
  Conflict,
  DoggedlyError,
  Forbidden,
  Interrupted,
  Invalid,
  JobCancelled,
  JobDied,
  NotFound,
  QueueFull,
  Refused,
  ResultTimeout,
  TooLarge,
  Unauthorized,
  Unavailable,
  UnexpectedReply,
  Unreachable,
} from "./errors.js";
export type { Message, MessageOptions, Sent } from "./message.js";
export { outbox, type Outbox, type Transaction } from "./outbox.js";
export { ACCEPTED, Busy, Contended, Failed, NotReady, Outcome, type OutcomeOptions, Rejected } from "./outcomes.js";
export type { BodyOf, QueueName, Queues } from "./queues.js";
export type { Attempt, MessageRecord, State } from "./record.js";
export type { Duration } from "./times.js";
export type { Handler } from "./worker/handlers.js";
export type { Job } from "./worker/job.js";
export { type RunOptions, Worker, type WorkerOptions } from "./worker/worker.js";
