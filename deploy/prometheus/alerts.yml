# docs/runbook.md has a section for each alert, under the alert's name.
groups:
  - name: freshrank
    rules:
      - alert: FreshrankNoWorker
        # The second half is for workers that were there, and whose pods have gone.
        expr: |
          max by (namespace) (up{job="freshrank-worker"}) == 0
          or (
            group by (namespace) (last_over_time(up{job="freshrank-worker"}[1d]))
            unless group by (namespace) (up{job="freshrank-worker"})
          )
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No worker answers, so nothing new is learned."}

      - alert: FreshrankWorkerRestarting
        expr: changes(process_start_time_seconds{job="freshrank-worker"}[30m]) > 2
        labels: {severity: warning}
        annotations: {summary: A worker keeps restarting.}

      - alert: FreshrankWorkerNotReady
        expr: avg_over_time(freshrank_worker_ready[5m]) < 0.5 unless freshrank_worker_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A worker cannot use Redis or Kafka.}

      - alert: FreshrankPaused
        expr: max by (namespace) (freshrank_worker_paused) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A worker has stopped consuming rather than give messages up.}

      - alert: FreshrankBehind
        expr: |
          sum by (namespace) (freshrank_worker_lag) > 1000
          and sum by (namespace) (freshrank_worker_lag)
            > 300 * sum by (namespace) (rate(freshrank_worker_events_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: More than five minutes of work is waiting in Kafka.}

      - alert: FreshrankSlowLists
        expr: |
          histogram_quantile(0.9, sum by (namespace, le) (rate(freshrank_worker_delay_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Lists follow their events by more than ten seconds.}

      - alert: FreshrankDeadLetters
        expr: |
          sum by (namespace) (rate(freshrank_worker_dead_letters_total[15m]))
          > 0.01 * sum by (namespace) (rate(freshrank_worker_events_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: There is more than one dead letter to a hundred events.}

      - alert: FreshrankOldGeneration
        expr: |
          min by (namespace) (freshrank_worker_generation_age_seconds) > 4 * 3600
          and sum by (namespace) (rate(freshrank_worker_events_total[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "No rebuild has been published for four hours, though events arrive."}

      - alert: FreshrankWorseThanTrending
        expr: |
          sum by (namespace) (increase(freshrank_worker_ndcg_total[3h]))
            < 0.8 * sum by (namespace) (increase(freshrank_worker_trending_ndcg_total[3h]))
          and sum by (namespace) (increase(freshrank_worker_judged_total[3h])) > 100000
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Personal lists do clearly worse than the trending list.}

      - alert: FreshrankRedisNearlyFull
        expr: max by (namespace) (freshrank_worker_redis_used_bytes / (freshrank_worker_redis_limit_bytes > 0)) > 0.9
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Redis is over 90% full, and workers stop when it is full."}

      - alert: FreshrankApiDown
        expr: |
          max by (namespace) (up{job="freshrank-api"}) == 0
          or (
            group by (namespace) (last_over_time(up{job="freshrank-api"}[1d]))
            unless group by (namespace) (up{job="freshrank-api"})
          )
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No API server answers.}

      - alert: FreshrankApiDegraded
        expr: max by (namespace) (freshrank_degraded) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The API cannot reach Redis, and gives everyone the trending list."}

      - alert: FreshrankApiErrors
        expr: |
          sum by (namespace) (rate(freshrank_request_seconds_count{status=~"5.."}[5m]))
          > 0.01 * sum by (namespace) (rate(freshrank_request_seconds_count[5m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: More than one request in a hundred fails.}
