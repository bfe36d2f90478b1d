# For `promtool test rules`. Time starts at 00:00 UTC. Each case states every alarm that rings.
rule_files:
  - ../../deploy/prometheus/rules.yml
evaluation_interval: 1m
group_eval_order: [kilowatch-class-mix, kilowatch]

tests:
  - name: a quiet day wakes nobody, and a silent night only warns
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x800}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="alerts"}', values: 40000+60x800}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="notices"}', values: 40000+60x800}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="heartbeat", instance="a"}', values: 1x800}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="heartbeat", instance="b"}', values: 0+60x800}
      - {series: 'kilowatch_dead_letters_total{job="kilowatch", kind="alert"}', values: 7x800}
      - {series: 'kilowatch_store_memory_bytes{job="kilowatch"}', values: 900x800}
      - {series: 'kilowatch_store_memory_limit_bytes{job="kilowatch"}', values: 0x800}
    promql_expr_test:
      - {eval_time: 5h, expr: &ringing 'count by (alertname, severity) (ALERTS{alertstate="firing"})'}
      - eval_time: 7h
        expr: *ringing
        exp_samples:
          - {labels: '{alertname="KilowatchSilentNight", severity="warning"}', value: 1}
      - {eval_time: 12h, expr: *ringing}

  - name: a busy night with short troubles wakes nobody
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x415 0x3 1x10}
      - {series: 'process_start_time_seconds{job="kilowatch"}', values: 0x418 25000x10}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="alerts"}', values: 30x430}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="notices"}', values: 3500x430}
      - {series: 'kilowatch_dependency_up{job="kilowatch", dependency="store"}', values: 1x415 0x3 1x10}
      - {series: 'kilowatch_lag_seconds{job="kilowatch", feed="alerts"}', values: 0x410 900x10 0x10}
      - {series: 'kilowatch_store_memory_bytes{job="kilowatch"}', values: 700x430}
      - {series: 'kilowatch_store_memory_limit_bytes{job="kilowatch"}', values: 1000x430}
    promql_expr_test:
      - {eval_time: 419m, expr: *ringing}
      - {eval_time: 425m, expr: *ringing}

  - name: every worker is gone
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch", instance="a"}', values: 0x30}
      - {series: 'up{job="kilowatch", instance="b"}', values: 1x10 stale}
    promql_expr_test:
      - {eval_time: 10m, expr: *ringing}
      - eval_time: 20m
        expr: *ringing
        exp_samples:
          - {labels: '{alertname="KilowatchNoWorker", severity="page"}', value: 1}

  - name: a sick worker
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x30}
      - {series: 'process_start_time_seconds{job="kilowatch"}', values: 0+60x30}
      - {series: 'kilowatch_loop_up{job="kilowatch", loop="alerts"}', values: 0x30}
      - {series: 'kilowatch_dependency_up{job="kilowatch", dependency="store"}', values: 0x30}
      - {series: 'kilowatch_dependency_up{job="kilowatch", dependency="output"}', values: 1x30}
      - {series: 'kilowatch_lag_seconds{job="kilowatch", feed="alerts"}', values: 0+60x30}
      - {series: 'kilowatch_skipped_offsets_total{job="kilowatch", feed="alerts"}', values: 0x10 50x20}
      - {series: 'kilowatch_store_memory_bytes{job="kilowatch"}', values: 810x30}
      - {series: 'kilowatch_store_memory_limit_bytes{job="kilowatch"}', values: 1000x30}
    promql_expr_test:
      - eval_time: 25m
        expr: *ringing
        exp_samples:
          - {labels: '{alertname="KilowatchWorkerRestarting", severity="page"}', value: 1}
          - {labels: '{alertname="KilowatchWorkerStalled", severity="page"}', value: 1}
          - {labels: '{alertname="KilowatchDependencyDown", severity="page"}', value: 1}
          - {labels: '{alertname="KilowatchLagging", severity="page"}', value: 1}
          - {labels: '{alertname="KilowatchMessagesExpired", severity="warning"}', value: 1}
          - {labels: '{alertname="KilowatchStoreNearlyFull", severity="warning"}', value: 1}

  - name: the heartbeat stops
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x30}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="heartbeat"}', values: 0+60x30}
    promql_expr_test:
      - {eval_time: 8m, expr: *ringing}
      - eval_time: 12m
        expr: *ringing
        exp_samples: &dead_feed
          - {labels: '{alertname="KilowatchNoticeFeedDead", severity="page"}', value: 1}

  - name: a feed without a heartbeat misses three mock events
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x200}
      - {series: 'kilowatch_last_message_age_seconds{job="kilowatch", feed="notices"}', values: 0+60x200}
    promql_expr_test:
      - {eval_time: 170m, expr: *ringing}
      - {eval_time: 190m, expr: *ringing, exp_samples: *dead_feed}

  - name: a few dead letters warn, and many of them or one notice page
    interval: 1m
    input_series:
      - {series: 'up{job="kilowatch"}', values: 1x60}
      - {series: 'kilowatch_alerts_read_total{job="kilowatch"}', values: 0+2000x60}
      - {series: 'kilowatch_dead_letters_total{job="kilowatch", kind="alert"}', values: 0+5x30 200+100x30}
      - {series: 'kilowatch_dead_letters_total{job="kilowatch", kind="notice"}', values: 0x40 1x20}
    promql_expr_test:
      - eval_time: 25m
        expr: *ringing
        exp_samples:
          - {labels: '{alertname="KilowatchDeadLetters", severity="warning"}', value: 1}
      - eval_time: 50m
        expr: *ringing
        exp_samples:
          - {labels: '{alertname="KilowatchDeadLetters", severity="warning"}', value: 1}
          - {labels: '{alertname="KilowatchManyDeadLetters", severity="page"}', value: 1}
          - {labels: '{alertname="KilowatchNoticeUnreadable", severity="page"}', value: 1}

  - name: after three steady days one site's KN share rises tenfold and another's SN share falls
    interval: 1h
    input_series:
      - {series: 'kilowatch_verdicts_total{job="a", vetting="passed", class="SN"}', values: 0+995x96}
      - {series: 'kilowatch_verdicts_total{job="a", vetting="passed", class="KN"}', values: 0+5x72 410+50x23}
      - {series: 'kilowatch_verdicts_total{job="b", vetting="passed", class="SN"}', values: 0+500x72 36100+100x23}
      - {series: 'kilowatch_verdicts_total{job="b", vetting="passed", class="Others"}', values: 0+500x96}
      - {series: 'kilowatch_verdicts_total{job="few", vetting="passed", class="SN"}', values: 0+20x96}
      - {series: 'kilowatch_verdicts_total{job="few", vetting="passed", class="KN"}', values: 0x72 10+10x23}
    promql_expr_test:
      - {eval_time: 71h, expr: &drifted 'count by (job, class) (ALERTS{alertname="KilowatchClassMixDrifted", alertstate="firing"})'}
      - eval_time: 96h
        expr: *drifted
        exp_samples:
          - {labels: '{job="a", class="KN"}', value: 1}
          - {labels: '{job="b", class="SN"}', value: 1}
          - {labels: '{job="b", class="Others"}', value: 1}
