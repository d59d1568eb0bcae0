/**
 * The type of the body for each queue. Declare them once, and clients, workers and the outbox are all checked:
 *
 * ```ts
 * declare module "doggedly" {
 *   interface Queues {
 *     mail: { to: string };
 *   }
 * }
 * ```
 *
 * Or give an interface of your own, as in `new Client<MyQueues>()`. With neither, any name and any body goes.
 */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- Programs add to it.
export interface Queues {}

export type QueueName<Q> = [keyof Q] extends [never] ? string : keyof Q & string;

export type BodyOf<Q, Name> = Name extends keyof Q ? Q[Name] : unknown;
