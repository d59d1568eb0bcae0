/**
 * Passes the trace context from a sender to a handler, if the program has set OpenTelemetry up.
 *
 * Every copy of `@opentelemetry/api` 1.x in a process shares its state under one global symbol. So no dependency is needed.
 */

type Carrier = Record<string, string>;

interface Api {
  context?: { active(): unknown; with<T>(context: unknown, work: () => T): T };
  propagation?: {
    inject(context: unknown, carrier: Carrier, setter: { set(to: Carrier, name: string, value: string): void }): void;
    extract(
      context: unknown,
      carrier: Carrier,
      getter: { get(from: Carrier, name: string): string | undefined; keys(from: Carrier): string[] },
    ): unknown;
  };
}

const API = Symbol.for("opentelemetry.js.api.1");

function api(): Api {
  return (globalThis as { [API]?: Api })[API] ?? {};
}

/** `traceparent` and its kin for the active span, if there is one. */
export function traceHeaders(): Carrier | undefined {
  const { context, propagation } = api();
  if (!context || !propagation) {
    return undefined;
  }
  const carrier: Carrier = {};
  propagation.inject(context.active(), carrier, {
    set(to, name, value) {
      // No baggage, which a sink would then post to outsiders.
      if (name === "traceparent" || name === "tracestate") {
        to[name] = value;
      }
    },
  });
  return "traceparent" in carrier ? carrier : undefined;
}

/** Makes the sender's span the parent of those that `work` begins. */
export function continuing<T>(headers: Carrier, work: () => T): T {
  const { context, propagation } = api();
  if (!context || !propagation) {
    return work();
  }
  const getter = { get: (from: Carrier, name: string) => from[name], keys: Object.keys };
  return context.with(propagation.extract(context.active(), headers, getter), work);
}
