/** The path of the `doggedly` binary for this machine. */
export const binary: string;
