// The dashboard's own shapes, and as much of the API's as it reads.

/** What an element may hold. A string is always text. */
type Content = Node | string | false | null | undefined | Content[];

/** A row of a table. Its key says what it stands for. */
interface Row {
  key: string;
  cells: Content[];
}

/** Fetches one part of a page, and draws it. */
type Part = () => Promise<unknown>;

/** One screen. Each of its parts is called at once, and again and again while it is shown. */
interface Page {
  title: string;
  /** The heading in place of its content, if the server doesn't have its subject. */
  whenMissing?: string;
  content: Content;
  parts: Part[];
}

type Query = Record<string, string>;
type Verb = "Retry" | "Replay" | "Cancel";
type Selector = Record<string, string | string[] | boolean>;

type State = "scheduled" | "blocked" | "ready" | "leased" | "retrying" | "accepted" | "done" | "cancelled" | "dead";
type Counts = Record<State, number>;

interface Rights {
  scopes: string[];
  all_queues: boolean;
}

interface Affected {
  count: number;
  pinned?: string;
}

interface Overview {
  queues: QueueInfo[];
  matching: number;
  total: number;
  troubled: number;
  backlog: number;
  dead: number;
  unanswered: number;
}

interface QueueInfo {
  name: string;
  policy: object;
  effective_policy: { sink?: { type: string; url?: string; brokers?: string[] } };
  from_config: boolean;
  paused: boolean;
  paused_reason?: string;
  loading?: boolean;
  trouble?: string;
  counts: Counts;
  outcomes: Record<string, number>;
  oldest_age_seconds: number;
  resend_lag_seconds: number;
  schedules?: number;
  subscriptions?: number;
  sink?: { up: boolean; last_error: string | null; next_probe_at?: string; failing_since?: string };
}

interface Period {
  ended_seconds_ago: number;
  seconds: number;
  backlog: number;
  oldest_age_seconds: number;
  outcomes: Record<string, number>;
}

interface Waiting {
  reason: string;
  until?: string;
  behind?: string;
  limit?: string;
  higher_priority?: number;
}

interface LaneInfo {
  lane: string;
  counts: Counts;
  in_flight: number;
  oldest_age_seconds: number;
  held?: Waiting;
}

interface Causes {
  causes: { cause: string; count: number }[];
  others: number;
  unread?: number;
}

interface Attempt {
  delivery: number;
  at: string;
  ended_at: string;
  outcome: string;
  worker?: string;
  error?: string;
  url?: string;
  status?: number;
  reply?: string;
  duration_seconds?: number;
}

/** As a preview gives it. */
interface MessageRecord {
  id: string;
  queue?: string;
  state: State;
  /** It is missing if the stored message is damaged. */
  body_base64?: string;
  body_length?: number;
  headers?: Record<string, string>;
  type?: string;
  priority?: number;
  lane?: string;
  order_key?: string;
  dedup_key?: string;
  tag?: string;
  source?: { queue: string; id: string; dead_letter?: boolean };
  deliveries: number;
  failures: number;
  created_at: string;
  due_at: string;
  ended_at?: string;
  expires_at?: string;
  lease_expires_at?: string;
  worker?: string;
  last_error?: string;
  dead_reason?: string;
  waiting?: Waiting;
  progress?: string;
  result?: string;
  history: Attempt[];
  history_omitted?: number;
}

interface ScheduleInfo {
  name: string;
  cron?: string;
  time_zone?: string;
  every?: string;
  paused: boolean;
  from_config: boolean;
  waits_for_room?: boolean;
  next: string[];
  last: string | null;
  last_id?: string;
}

interface Subscription {
  queue: string;
  types?: string[];
  lanes?: string[];
  tags?: string[];
  headers?: Record<string, string>;
}

interface Transfer {
  from: string;
  to: string;
  waiting: number;
  oldest_age_seconds: number;
  cause?: string;
}

interface OutboxInfo {
  name: string;
  source?: string;
  error?: string;
  dead_rows: number;
  stuck_rows: number;
  complaints: string[];
  oldest_age_seconds: number;
}

interface DeadRow {
  id: string;
  error: string;
  dead_at: string;
  row?: string;
}

interface NodeInfo {
  address: string;
  leaving: boolean;
  queue_count: number;
  lease_expires_at?: string;
}
