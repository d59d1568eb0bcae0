import { Invalid } from "./errors.js";

const DEFAULT_URL = "http://127.0.0.1:7733";

export interface ServerOptions {
  /** The server, or all nodes of a cluster. By default `DOGGEDLY_SERVER`, or else `http://127.0.0.1:7733`. */
  url?: string | readonly string[] | undefined;
  /** By default `DOGGEDLY_TOKEN`. */
  token?: string | undefined;
}

/**
 * Which server gets the next request, and with which token. A client stays with one server until that fails.
 *
 * The variables are read for each request. So a client that a module makes at its import follows a test's server.
 */
export class Servers {
  /** Whether any request has had a connection. Until then, a URL is more likely wrong than a server restarting. */
  wasReached = false;
  /** Whether Doggedly itself has answered. From then on, a page from anything else is most likely a proxy's. */
  hasAnswered = false;
  readonly #givenUrl: string | undefined;
  readonly #givenToken: string | undefined;
  #text = "";
  #urls: string[] = [];
  #current = 0;

  constructor({ url, token }: ServerOptions) {
    this.#givenUrl = typeof url === "object" ? url.join(",") : url;
    this.#givenToken = token;
    this.urls();
  }

  urls(): string[] {
    const text = firstGiven(this.#givenUrl, process.env.DOGGEDLY_SERVER) ?? DEFAULT_URL;
    if (text !== this.#text) {
      this.#urls = text.split(",").map((url) => checked(url.trim()));
      this.#text = text;
      this.wasReached = false;
      this.hasAnswered = false;
    }
    return this.#urls;
  }

  current(): string {
    const urls = this.urls();
    return urls[this.#current % urls.length] ?? DEFAULT_URL;
  }

  /** Moves on from a server that has failed, unless another request has done so already. */
  leave(failed: string): void {
    if (this.current() === failed) {
      this.#current += 1;
    }
  }

  token(): string | undefined {
    const token = firstGiven(this.#givenToken, process.env.DOGGEDLY_TOKEN)?.trim();
    if (token !== undefined && !/^[ -~]*$/.test(token)) {
      throw new Invalid("token: it has a character that is not printable ASCII");
    }
    return token;
  }
}

function firstGiven(...texts: (string | undefined)[]): string | undefined {
  return texts.find((text) => text !== undefined && text !== "");
}

function checked(text: string): string {
  const withScheme = text.includes("://") ? text : `http://${text}`;
  const url = URL.canParse(withScheme) ? new URL(withScheme) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username !== "" || url.password !== "") {
    // The URL itself is left out, since it may have a password.
    throw new Invalid(`url: the server's URL must be like ${DEFAULT_URL}, with any token given apart`);
  }
  return url.href.replace(/\/+$/, "");
}
