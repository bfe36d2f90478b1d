# severity "page": discoveries are being missed, so wake someone. "warning": it can wait for the day.
groups:
  - name: kilowatch
    rules:
      - alert: KilowatchNoWorker
        expr: absent(up{job="kilowatch"} == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker answers.
          runbook: docs/runbook.md#kilowatchnoworker

      - alert: KilowatchWorkerStalled
        expr: min by (job, instance) (kilowatch_loop_up) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A loop of {{ $labels.instance }} has stopped turning.
          runbook: docs/runbook.md#kilowatchworkerstalled

      - alert: KilowatchWorkerRestarting
        expr: max by (job) (changes(process_start_time_seconds{job="kilowatch"}[30m])) > 3
        labels: {severity: page}
        annotations:
          summary: A worker keeps restarting.
          runbook: docs/runbook.md#kilowatchworkerrestarting

      - alert: KilowatchDependencyDown
        expr: min by (job, dependency) (kilowatch_dependency_up) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A worker is waiting for its {{ $labels.dependency }} connection.
          runbook: docs/runbook.md#kilowatchdependencydown

      # Palomar is dark from 05:00 to 11:00 UTC all year. Bad weather looks the same, so no page.
      - alert: KilowatchSilentNight
        expr: |
          min by (job) (kilowatch_last_message_age_seconds{feed="alerts"}) > 3600
          and on () (hour() >= 6 < 11)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No ZTF alert for an hour, in the middle of the observing night.
          runbook: docs/runbook.md#kilowatchsilentnight

      # Without a heartbeat, the hourly mock events are the only sign of life.
      - alert: KilowatchNoticeFeedDead
        expr: |
          min by (job) (kilowatch_last_message_age_seconds{feed="heartbeat"}) > 300
          or (
            min by (job) (kilowatch_last_message_age_seconds{feed="notices"}) > 3 * 3600
            unless on (job) kilowatch_last_message_age_seconds{feed="heartbeat"}
          )
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The gravitational-wave feed is dead, so a merger would be missed.
          runbook: docs/runbook.md#kilowatchnoticefeeddead

      - alert: KilowatchLagging
        expr: max by (job, feed) (kilowatch_lag_seconds) > 300
        for: 15m
        labels: {severity: page}
        annotations:
          summary: The {{ $labels.feed }} are being handled over five minutes late.
          runbook: docs/runbook.md#kilowatchlagging

      - alert: KilowatchDeadLetters
        expr: sum by (job) (increase(kilowatch_dead_letters_total{kind="alert"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some alerts could not be read.
          runbook: docs/runbook.md#kilowatchdeadletters

      - alert: KilowatchManyDeadLetters
        expr: |
          sum by (job) (increase(kilowatch_dead_letters_total{kind="alert"}[15m])) > 20
          > 0.01 * sum by (job) (increase(kilowatch_alerts_read_total[15m]))
        labels: {severity: page}
        annotations:
          summary: Over 1% of the alerts cannot be read.
          runbook: docs/runbook.md#kilowatchmanydeadletters

      - alert: KilowatchNoticeUnreadable
        expr: sum by (job) (increase(kilowatch_dead_letters_total{kind="notice"}[1h])) > 0
        labels: {severity: page}
        annotations:
          summary: A gravitational-wave notice could not be read.
          runbook: docs/runbook.md#kilowatchnoticeunreadable

      - alert: KilowatchMessagesExpired
        expr: sum by (job, feed) (increase(kilowatch_skipped_offsets_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some {{ $labels.feed }} expired from Kafka before they were read.
          runbook: docs/runbook.md#kilowatchmessagesexpired

      - alert: KilowatchStoreNearlyFull
        expr: |
          max by (job) (kilowatch_store_memory_bytes / (kilowatch_store_memory_limit_bytes > 0))
          > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is over 80% full. When it is full, the workers pause.
          runbook: docs/runbook.md#kilowatchstorenearlyfull

  - name: kilowatch-class-mix
    interval: 4m # a week of samples is costly to read, and an instant query looks back 5m
    rules:
      # A share has no value until it rests on 1,000 verdicts.
      - record: class:kilowatch_passed:share_1d
        expr: |
          sum by (job, class) (increase(kilowatch_verdicts_total{vetting="passed"}[1d]))
          / on (job) group_left ()
          (sum by (job) (increase(kilowatch_verdicts_total{vetting="passed"}[1d])) > 1000)

      - record: class:kilowatch_passed:share_week_before
        expr: |
          sum by (job, class) (increase(kilowatch_verdicts_total{vetting="passed"}[7d] offset 1d))
          / on (job) group_left ()
          (sum by (job) (increase(kilowatch_verdicts_total{vetting="passed"}[7d] offset 1d)) > 1000)

      # The second test is for a rare class, above all KN, which never moves by 20 points.
      - alert: KilowatchClassMixDrifted
        expr: |
          abs(class:kilowatch_passed:share_1d - class:kilowatch_passed:share_week_before) > 0.2
          or class:kilowatch_passed:share_1d > 3 * class:kilowatch_passed:share_week_before + 0.01
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The share of {{ $labels.class }} is far from last week's.
          runbook: docs/runbook.md#kilowatchclassmixdrifted
