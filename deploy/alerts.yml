# Prometheus alert rules. docs/monitoring.md has a runbook for each. Set the thresholds to what your queues promise.
groups:
  - name: doggedly
    rules:
      - alert: DoggedlyBacklogAgeing
        expr: max without (instance) (doggedly_oldest_age_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message of {{ $labels.queue }} has waited over 15 minutes"

      - alert: DoggedlyDeadLetters
        expr: max without (instance) (doggedly_messages{state="dead"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} dead messages"

      - alert: DoggedlySinkDown
        expr: min without (instance) (doggedly_sink_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The sink of {{ $labels.queue }} can't reach its receiver"

      - alert: DoggedlyResendsLate
        expr: max without (instance) (doggedly_resend_lag_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Re-sends of {{ $labels.queue }} are over 15 minutes behind"

      - alert: DoggedlyOutboxAgeing
        expr: doggedly_outbox_oldest_age_seconds > 60 or doggedly_outbox_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Rows are not leaving {{ $labels.outbox }}"

      - alert: DoggedlyOutboxDeadRows
        expr: max without (instance) (doggedly_outbox_dead_rows) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.outbox }} has {{ $value }} dead rows"

      - alert: DoggedlyOutboxStuckRows
        expr: max without (instance) (doggedly_outbox_stuck_rows) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} rows are stuck in {{ $labels.outbox }}"

      - alert: DoggedlyQueuePanicked
        expr: increase(doggedly_queue_reloads_total{cause="panic"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A queue on {{ $labels.instance }} has panicked, and was loaded again"

      # There are fewer nodes than there were for half of the last two hours, or none. So the extra node of a
      # rolling restart raises no alert when it goes.
      - alert: DoggedlyNodeGone
        expr: >-
          max without (instance) (doggedly_nodes)
            < quantile_over_time(0.5, (max without (instance) (doggedly_nodes))[2h:1m])
          or max without (instance) (max_over_time(doggedly_nodes[1h]))
            unless max without (instance) (doggedly_nodes)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A node of {{ $labels.job }} is gone"

      - alert: DoggedlyDiskFilling
        expr: predict_linear(doggedly_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within 4 hours"

      - alert: DoggedlyStoreRefusing
        expr: doggedly_store_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses sends: its store is full, has failed or can't be reached"
