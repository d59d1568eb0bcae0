const SIGNALS = ["SIGTERM", "SIGINT"] as const;
/** How long the program has for its own cleaning up, after the last worker that a signal has stopped. */
const EXIT_AFTER = 5000;

/** The listeners of all workers that are running. */
const listeners = new Set<() => void>();

/**
 * Has SIGTERM and SIGINT stop a run, until the returned function is called.
 *
 * Catching a signal takes away its default effect, which is to end the process. So unless the program listens for the
 * signal too, this ends the process if something still keeps it alive a while after the run.
 */
export function onStopSignals(first: () => void, later: () => void): () => void {
  let wasSignalled = false;
  let programListens = false;
  const listener = () => {
    const all = SIGNALS.flatMap((signal) => process.listeners(signal));
    programListens ||= all.some((other) => !listeners.has(other as () => void));
    (wasSignalled ? later : first)();
    wasSignalled = true;
  };
  listeners.add(listener);
  for (const signal of SIGNALS) {
    // First, so that it sees a listener of the program's that is there only `once`.
    process.prependListener(signal, listener);
  }
  return () => {
    listeners.delete(listener);
    for (const signal of SIGNALS) {
      process.off(signal, listener);
    }
    if (wasSignalled && !programListens && listeners.size === 0) {
      setTimeout(() => process.exit(), EXIT_AFTER).unref();
    }
  };
}
