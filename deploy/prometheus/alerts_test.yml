# promtool test rules alerts_test.yml
# In each test, namespace "ill" has the trouble and "well" has something like it that is none.
rule_files: [alerts.yml]

tests:
  - name: workers that are down, or gone
    interval: 1m
    input_series:
      - {series: 'up{job="freshrank-worker", namespace="ill", pod="a"}', values: 1 0x20}
      - {series: 'up{job="freshrank-worker", namespace="gone", pod="a"}', values: 1 1 stale}
      - {series: 'up{job="freshrank-worker", namespace="well", pod="a"}', values: 1 0x20}
      - {series: 'up{job="freshrank-worker", namespace="well", pod="b"}', values: 1x20}
    promql_expr_test:
      - expr: &firing count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FreshrankNoWorker", namespace="ill"}', value: 1}
          - {labels: '{alertname="FreshrankNoWorker", namespace="gone"}', value: 1}

  - name: a pause is one alert, and a moment's loading is none
    interval: 1m
    input_series:
      - {series: 'freshrank_worker_ready{namespace="ill"}', values: 0x20}
      - {series: 'freshrank_worker_paused{namespace="ill"}', values: 1x20}
      - {series: 'freshrank_worker_ready{namespace="cut-off"}', values: 0x20}
      - {series: 'freshrank_worker_paused{namespace="cut-off"}', values: 0x20}
      - {series: 'freshrank_worker_ready{namespace="well"}', values: 1x13 0 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FreshrankPaused", namespace="ill"}', value: 1}
          - {labels: '{alertname="FreshrankWorkerNotReady", namespace="cut-off"}', value: 1}

  - name: lag is judged by the rate
    interval: 1m
    input_series:
      - {series: 'freshrank_worker_lag{namespace="ill"}', values: 50000x30}
      - {series: 'freshrank_worker_events_total{namespace="ill"}', values: 0+600x30}
      - {series: 'freshrank_worker_lag{namespace="well"}', values: 50000x30}
      - {series: 'freshrank_worker_events_total{namespace="well"}', values: 0+600000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="FreshrankBehind", namespace="ill"}', value: 1}

  - name: a Redis with no limit is never full
    interval: 1m
    input_series:
      - {series: 'freshrank_worker_redis_used_bytes{namespace="ill"}', values: 95x10}
      - {series: 'freshrank_worker_redis_limit_bytes{namespace="ill"}', values: 100x10}
      - {series: 'freshrank_worker_redis_used_bytes{namespace="well"}', values: 95x10}
      - {series: 'freshrank_worker_redis_limit_bytes{namespace="well"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FreshrankRedisNearlyFull", namespace="ill"}', value: 1}

  - name: quality is judged only on enough events
    interval: 1m
    input_series:
      - {series: 'freshrank_worker_judged_total{namespace="ill"}', values: 0+10000x60}
      - {series: 'freshrank_worker_ndcg_total{namespace="ill"}', values: 0+1000x60}
      - {series: 'freshrank_worker_trending_ndcg_total{namespace="ill"}', values: 0+2000x60}
      - {series: 'freshrank_worker_judged_total{namespace="well"}', values: 0+10x60}
      - {series: 'freshrank_worker_ndcg_total{namespace="well"}', values: 0+1x60}
      - {series: 'freshrank_worker_trending_ndcg_total{namespace="well"}', values: 0+2x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="FreshrankWorseThanTrending", namespace="ill"}', value: 1}
