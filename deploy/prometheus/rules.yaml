# Alerts for shuffled daemons. List this file under rule_files in Prometheus's configuration.
# Two of them name the exchange if the daemon runs with --exchange-metrics.
#
# Held producers alone are no reason for an alert: that is backpressure doing its job.
groups:
  - name: shuffled
    rules:
      - alert: ShuffledDown
        # A target counts as a daemon if it has lately answered as one, and was not stopping.
        expr: up == 0 and on (job, instance) last_over_time(shuffled_draining[1h]) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The daemon at {{ $labels.instance }} is gone, or one of its loops is stuck."

      - alert: ShuffledRunFailed
        expr: increase(shuffled_exchanges_failed_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A run has failed at {{ $labels.instance }}: shuffled status says why."

      - alert: ShuffledWorkStopped
        expr: |
          shuffled_exchange_problem{cause=~"handover_stuck|consumer_missing|consumer_stalled|producer_away"}
            or ignoring (exchange, run)
          shuffled_exchanges{cause=~"handover_stuck|consumer_missing|consumer_stalled|producer_away"} > 0
        for: 30s # by default, a lost client fails the run after 60 s
        labels: { severity: critical }
        annotations:
          summary: '{{ or $labels.exchange "An exchange" }} at {{ $labels.instance }} is held up: {{ $labels.cause }}.'

      - alert: ShuffledFarBehind
        expr: shuffled_exchange_lag_seconds > 30 or ignoring (exchange, run) shuffled_lag_seconds > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ or $labels.exchange "An exchange" }} at {{ $labels.instance }} is {{ humanizeDuration $value }} behind.'

      - alert: ShuffledPoolNearlyFull
        expr: sum without (state) (shuffled_pool_bytes{state="free"}) / sum without (state) (shuffled_pool_bytes) < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ humanizePercentage $value }} of the pool at {{ $labels.instance }} is free: raise --memory."

      - alert: ShuffledRefusingClients
        expr: rate(shuffled_connections_refused_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing clients: a token or declaration is wrong, or a limit is too low."

      - alert: ShuffledLinksFailing
        expr: rate(shuffled_connections_dropped_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Links to {{ $labels.instance }} keep failing."
