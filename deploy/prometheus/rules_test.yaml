# For promtool test rules. In each case daemon a has the trouble, and daemon b only comes close.
rule_files: [rules.yaml]
tests:
  - name: a daemon dies, and another is stopped
    interval: 1m
    input_series:
      - { series: 'up{instance="a"}', values: 1 1 0x10 }
      - { series: 'shuffled_draining{instance="a"}', values: 0 0 stale }
      - { series: 'up{instance="b"}', values: 1 1 0x10 }
      - { series: 'shuffled_draining{instance="b"}', values: 0 1 stale }
      - { series: 'up{instance="not-a-daemon"}', values: 0x12 }
    alert_rule_test:
      - { alertname: ShuffledDown, eval_time: 2m }
      - alertname: ShuffledDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: "The daemon at a is gone, or one of its loops is stuck." }

  - name: a run fails
    interval: 1m
    input_series:
      - { series: 'shuffled_exchanges_failed_total{instance="a"}', values: 0 0 1x10 }
      - { series: 'shuffled_exchanges_failed_total{instance="b"}', values: 7 7 0x10 } # a restart
    alert_rule_test:
      - alertname: ShuffledRunFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "A run has failed at a: shuffled status says why." }
      - { alertname: ShuffledRunFailed, eval_time: 10m }

  - name: work stops, with and without series for each exchange
    interval: 1m
    input_series:
      - { series: 'shuffled_exchanges{instance="a", cause="consumer_stalled"}', values: 1x5 }
      - { series: 'shuffled_exchange_problem{instance="a", cause="consumer_stalled", exchange="clicks", run="7"}', values: 1x5 }
      - { series: 'shuffled_exchanges{instance="b", cause="consumer_slow"}', values: 1x5 }
      - { series: 'shuffled_exchanges{instance="b", cause="consumer_missing"}', values: 0 0 1 0 }
      - { series: 'shuffled_exchanges{instance="c", cause="producer_away"}', values: 1x5 }
    alert_rule_test:
      - alertname: ShuffledWorkStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: a, cause: consumer_stalled, exchange: clicks, run: "7", severity: critical }
            exp_annotations: { summary: "clicks at a is held up: consumer_stalled." }
          - exp_labels: { instance: c, cause: producer_away, severity: critical }
            exp_annotations: { summary: "An exchange at c is held up: producer_away." }

  - name: consumers fall behind, with and without series for each exchange
    interval: 1m
    input_series:
      - { series: 'shuffled_lag_seconds{instance="a"}', values: 82x10 }
      - { series: 'shuffled_exchange_lag_seconds{instance="a", exchange="clicks"}', values: 82x10 }
      - { series: 'shuffled_exchange_lag_seconds{instance="a", exchange="orders"}', values: 1x10 }
      - { series: 'shuffled_lag_seconds{instance="b"}', values: 29x10 }
      - { series: 'shuffled_lag_seconds{instance="c"}', values: 31x10 }
    alert_rule_test:
      - { alertname: ShuffledFarBehind, eval_time: 4m }
      - alertname: ShuffledFarBehind
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, exchange: clicks, severity: warning }
            exp_annotations: { summary: "clicks at a is 1m 22s behind." }
          - exp_labels: { instance: c, severity: warning }
            exp_annotations: { summary: "An exchange at c is 31s behind." }

  - name: the pool fills
    interval: 1m
    input_series:
      - { series: 'shuffled_pool_bytes{instance="a", state="free"}', values: 5x15 }
      - { series: 'shuffled_pool_bytes{instance="a", state="reserved"}', values: 45x15 }
      - { series: 'shuffled_pool_bytes{instance="a", state="lent"}', values: 50x15 }
      - { series: 'shuffled_pool_bytes{instance="b", state="free"}', values: 11x15 }
      - { series: 'shuffled_pool_bytes{instance="b", state="reserved"}', values: 89x15 }
    alert_rule_test:
      - { alertname: ShuffledPoolNearlyFull, eval_time: 9m }
      - alertname: ShuffledPoolNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "Only 5% of the pool at a is free: raise --memory." }

  - name: connections keep ending, or end once
    interval: 1m
    input_series:
      - { series: 'shuffled_connections_refused_total{instance="a"}', values: 0+1x20 }
      - { series: 'shuffled_connections_dropped_total{instance="a"}', values: 0+1x20 }
      - { series: 'shuffled_connections_refused_total{instance="b"}', values: 0x14 9x6 }
      - { series: 'shuffled_connections_dropped_total{instance="b"}', values: 0x14 9x6 }
    alert_rule_test:
      - alertname: ShuffledRefusingClients
        eval_time: 17m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "a keeps refusing clients: a token or declaration is wrong, or a limit is too low." }
      - alertname: ShuffledLinksFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "Links to a keep failing." }
