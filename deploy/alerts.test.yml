# For `promtool test rules`. Each alert fires for its troubled series, and not for the healthy one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      # The queue moves to another node, which must not start the wait again.
      - { series: 'doggedly_oldest_age_seconds{queue="bad",instance="a"}', values: 1000x2 stale }
      - { series: 'doggedly_oldest_age_seconds{queue="bad",instance="b"}', values: _x3 1000x30 }
      - { series: 'doggedly_oldest_age_seconds{queue="good"}', values: 100x30 }
      - { series: 'doggedly_messages{queue="bad",state="dead"}', values: 3x30 }
      - { series: 'doggedly_messages{queue="good",state="dead"}', values: 0x30 }
      - { series: 'doggedly_messages{queue="good",state="ready"}', values: 9x30 }
      - { series: 'doggedly_queue_reloads_total{instance="bad",cause="panic"}', values: 0 1x30 }
      - { series: 'doggedly_queue_reloads_total{instance="good",cause="store"}', values: 0 1x30 }
      - { series: 'doggedly_sink_up{queue="bad"}', values: 0x30 }
      - { series: 'doggedly_sink_up{queue="good"}', values: 1x3 0x1 1x30 }
      - { series: 'doggedly_resend_lag_seconds{queue="bad"}', values: 1000x30 }
      - { series: 'doggedly_resend_lag_seconds{queue="good"}', values: 30x30 }
      - { series: 'doggedly_outbox_oldest_age_seconds{outbox="slow"}', values: 0+60x30 }
      - { series: 'doggedly_outbox_oldest_age_seconds{outbox="good"}', values: 0x30 }
      - { series: 'doggedly_outbox_up{outbox="away"}', values: 0x30 }
      - { series: 'doggedly_outbox_up{outbox="good"}', values: 1x30 }
      - { series: 'doggedly_outbox_dead_rows{outbox="bad"}', values: 2x30 }
      - { series: 'doggedly_outbox_dead_rows{outbox="good"}', values: 0x30 }
      - { series: 'doggedly_outbox_stuck_rows{outbox="bad"}', values: 7x30 }
      - { series: 'doggedly_outbox_stuck_rows{outbox="good"}', values: 0x30 }
      - { series: 'doggedly_nodes{job="shrunk",instance="a"}', values: 2x20 1x10 }
      - { series: 'doggedly_nodes{job="shrunk",instance="b"}', values: 2x20 stale }
      - { series: 'doggedly_nodes{job="alone",instance="a"}', values: 1x20 stale }
      # A new node joins, and then the old one leaves.
      - { series: 'doggedly_nodes{job="replaced",instance="a"}', values: 1x15 2x2 stale }
      - { series: 'doggedly_nodes{job="replaced",instance="b"}', values: _x16 2x2 1x12 }
      - { series: 'doggedly_disk_free_bytes{instance="bad"}', values: 1000-10x30 }
      - { series: 'doggedly_disk_free_bytes{instance="good"}', values: 1000-1x30 }
      - { series: 'doggedly_store_writable{instance="bad"}', values: 0x30 }
      - { series: 'doggedly_store_writable{instance="good"}', values: 1x30 }
    alert_rule_test:
      - alertname: DoggedlyBacklogAgeing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations: { summary: A message of bad has waited over 15 minutes }
      - alertname: DoggedlyDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad, state: dead }
            exp_annotations: { summary: bad has 3 dead messages }
      - alertname: DoggedlySinkDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, queue: bad }
            exp_annotations: { summary: The sink of bad can't reach its receiver }
      - alertname: DoggedlyResendsLate
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations: { summary: Re-sends of bad are over 15 minutes behind }
      - alertname: DoggedlyOutboxAgeing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, outbox: slow }
            exp_annotations: { summary: Rows are not leaving slow }
          - exp_labels: { severity: critical, outbox: away }
            exp_annotations: { summary: Rows are not leaving away }
      - alertname: DoggedlyOutboxDeadRows
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, outbox: bad }
            exp_annotations: { summary: bad has 2 dead rows }
      - alertname: DoggedlyOutboxStuckRows
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, outbox: bad }
            exp_annotations: { summary: 7 rows are stuck in bad }
      - alertname: DoggedlyQueuePanicked
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, cause: panic }
            exp_annotations: { summary: "A queue on bad has panicked, and was loaded again" }
      - alertname: DoggedlyNodeGone
        eval_time: 28m
        exp_alerts:
          - exp_labels: { severity: warning, job: shrunk }
            exp_annotations: { summary: A node of shrunk is gone }
          - exp_labels: { severity: warning, job: alone }
            exp_annotations: { summary: A node of alone is gone }
      - alertname: DoggedlyDiskFilling
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations: { summary: At this rate the disk of bad is full within 4 hours }
      - alertname: DoggedlyStoreRefusing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "bad refuses sends: its store is full, has failed or can't be reached" }
