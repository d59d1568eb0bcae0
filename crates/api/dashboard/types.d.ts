// As much of the API's shapes as the dashboard reads.

type State = "scheduled" | "blocked" | "ready" | "leased" | "retrying" | "accepted" | "done" | "cancelled" | "dead";
type Counts = Record<State, number>;

interface QueueInfo {
  name: string;
  policy: object;
  effective_policy: { sink?: { type: string; url?: string; brokers?: string[] } };
  from_config: boolean;
  paused: boolean;
  counts: Counts;
  outcomes: Record<string, number>;
  oldest_age_seconds: number;
  resend_lag_seconds: number;
  sink?: { up: boolean; last_error: string | null; next_probe_at?: string };
}

interface LaneInfo {
  lane: string;
  counts: Counts;
  in_flight: number;
  oldest_age_seconds: number;
  resting_until: string | null;
}

interface Causes {
  causes: { cause: string; count: number; example: string }[];
  others: number;
}

interface MessageRecord {
  id: string;
  state: State;
  body_base64: string;
  headers?: Record<string, string>;
  lane?: string;
  order_key?: string;
  dedup_key?: string;
  tag?: string;
  deliveries: number;
  failures: number;
  created_at: string;
  due_at: string;
  expires_at?: string;
  lease_expires_at?: string;
  worker?: string;
  last_error?: string;
  dead_reason?: string;
  waiting?: { reason: string; until?: string; behind?: string; limit?: string };
  history: { delivery: number; at: string; ended_at: string; outcome: string; worker?: string; error?: string }[];
}

/** What an element may hold. A string is always text. */
type Content = Node | string | false | null | undefined | Content[];

/** One screen. Its `refresh` is called at once, and again and again while it is shown. */
interface Page {
  title: string;
  trail: Content[];
  content: Content;
  refresh(): Promise<void>;
}
