/** The leases that a worker holds, each from its claim until its report is answered. */

import { Forbidden, Invalid, NotFound, type Refused, refused, TooLarge } from "../errors.js";
import * as json from "../json.js";
import type { Entry } from "../transport.js";
import { FOLLOW_UP_BYTES, type Job } from "./job.js";
import type { Report } from "./reports.js";

/** A lease is extended after a third of its time, but no sooner than this. */
const MIN_EXTEND_AFTER = 50;
/** A lease is extended at least this often, so that a cancel is noticed soon, and a wrong clock can't cost the lease. */
const MAX_EXTEND_AFTER = 2000;
/** Even if each has the largest result, so many reports fit in one request. */
const REPORTS_PER_REQUEST = 256;
const FOLLOW_UPS_PER_REQUEST = 100_000;

interface Lease {
  extendEvery: number;
  /** The latest note of progress that the server has yet to store. */
  progress: string | undefined;
  /** Each is called when the next extension that begins has ended. */
  waiting: (() => void)[];
}

/** One lease's part of a request. */
export interface Extension {
  job: Job;
  progress: string | undefined;
  waiting: (() => void)[];
}

export function encodeLease({ job, progress }: Pick<Extension, "job"> & Partial<Extension>): string {
  const encoded = `{"queue":"${job.queue}","receipt":${JSON.stringify(job.fields.receipt)}}`;
  return progress === undefined ? encoded : json.withField(encoded, "progress", progress);
}

export class Holdings {
  /** One that is lost or cancelled is no longer here. */
  readonly #leases = new Map<Job, Lease>();
  /** Those that have yet to be sent. */
  #reports: Report[] = [];
  /**
   * The jobs whose last note of progress has not been tried, each with its report once there is one. A report that
   * overtook the note would end the lease, and the next delivery could not resume.
   */
  readonly #behindProgress = new Map<Job, Report | undefined>();
  #extendAt = 0;

  add(job: Job): void {
    const timeLeft = Date.parse(job.fields.lease_expires_at as string) - Date.now();
    const extendEvery = Math.min(Math.max(timeLeft / 3, MIN_EXTEND_AFTER), MAX_EXTEND_AFTER);
    const extendAt = performance.now() + extendEvery;
    this.#extendAt = this.#leases.size > 0 ? Math.min(this.#extendAt, extendAt) : extendAt;
    this.#leases.set(job, { extendEvery, progress: undefined, waiting: [] });
  }

  get jobs(): Job[] {
    return [...this.#leases.keys()];
  }

  get isEmpty(): boolean {
    return this.#reports.length === 0 && this.#leases.size === 0;
  }

  // Extending.

  noteProgress(job: Job, progress: string): Promise<void> {
    const lease = this.#leases.get(job);
    if (!lease) {
      return Promise.resolve();
    }
    lease.progress = progress;
    this.#behindProgress.set(job, this.#behindProgress.get(job));
    this.#extendAt = 0;
    return new Promise((resolve) => lease.waiting.push(resolve));
  }

  get nextExtension(): number {
    return this.#leases.size > 0 ? this.#extendAt : Infinity;
  }

  /** The shortest time between two extensions of any lease. */
  get interval(): number {
    let shortest = MAX_EXTEND_AFTER;
    for (const { extendEvery } of this.#leases.values()) {
      shortest = Math.min(shortest, extendEvery);
    }
    return shortest;
  }

  /** All leases, so that they share one request. */
  beginExtension(): Extension[] {
    this.#extendAt = performance.now() + this.interval;
    return Array.from(this.#leases, ([job, lease]) => ({
      job,
      progress: lease.progress,
      waiting: lease.waiting.splice(0),
    }));
  }

  /** `result` is missing if the request has failed. */
  endExtension({ job, progress, waiting }: Extension, result?: Entry<object>): void {
    const lease = this.#leases.get(job);
    const refusal = result?.error && refused(result.error);
    if (lease && refusal && !refusal.isPassing) {
      this.#drop(job);
      job.abort(refusal);
    } else if (lease && result && lease.progress === progress && lease.waiting.length === 0) {
      // A note that was refused for now goes too, since it may be what the disk has no room for.
      lease.progress = undefined;
    }
    waiting.forEach((resolve) => {
      resolve();
    });
    if (!lease?.waiting.length) {
      const report = this.#behindProgress.get(job);
      this.#behindProgress.delete(job);
      if (report) {
        this.#reports.push(report);
      }
    }
  }

  #drop(job: Job): void {
    for (const resolve of this.#leases.get(job)?.waiting.splice(0) ?? []) {
      resolve();
    }
    this.#leases.delete(job);
  }

  // Reporting.

  report(report: Report): void {
    if (this.#behindProgress.has(report.job)) {
      this.#behindProgress.set(report.job, report);
    } else {
      this.#reports.push(report);
    }
  }

  /** Whether any can be sent now. */
  get hasReports(): boolean {
    return this.#reports.length > 0;
  }

  takeReports(): Report[] {
    let count = 0;
    let bytes = 0;
    const firstLeft = this.#reports.findIndex(({ job }, place) => {
      count += job.followUps.length;
      bytes += job.followUpBytes;
      return place === REPORTS_PER_REQUEST || count > FOLLOW_UPS_PER_REQUEST || bytes > FOLLOW_UP_BYTES;
    });
    return this.#reports.splice(0, firstLeft === -1 ? Infinity : firstLeft);
  }

  /** Has reports whose request got no answer sent again. */
  putBack(reports: Report[]): void {
    this.#reports = this.#reports.concat(reports);
  }

  giveUp(reports: Report[]): void {
    for (const { job } of reports) {
      this.#drop(job);
    }
  }

  /** Takes in the answer to a report, and returns it if it is a refusal. */
  endReport(report: Report, result: Entry<object>): Refused | undefined {
    const refusal = result.error && refused(result.error);
    const isPlainFailure = report.outcome === "failed" && report.retryAfter === undefined;
    if (refusal?.isPassing) {
      this.#reports.push(report);
    } else if (
      refusal &&
      [Invalid, TooLarge, Forbidden, NotFound].some((kind) => refusal instanceof kind) &&
      !isPlainFailure
    ) {
      // The lease would otherwise run out, with nothing in the record to say why.
      this.#reports.push({ job: report.job, outcome: "failed", error: refusal.message });
    } else {
      this.#drop(report.job);
      this.#behindProgress.delete(report.job);
    }
    return refusal;
  }
}
