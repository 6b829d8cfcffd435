# For `promtool test rules`.
rule_files: [../deploy/chart/files/alerts.yaml]
tests:
  - name: a sound host raises nothing
    interval: 1m
    input_series:
      - {series: 'trimtab_replica_ready{instance="a"}', values: 1+0x60}
      - {series: 'trimtab_reconciler_ready{instance="a", controller="suspended"}', values: 1+0x60}
      - {series: 'trimtab_reconciler_serving{instance="a", controller="suspended"}', values: 0+0x60}
      - {series: 'trimtab_failing_objects{instance="a", controller="suspended"}', values: 0+0x60}
      # Of some other controller.
      - {series: 'up{instance="b", job="other"}', values: 0+0x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="b", controller="pods", le="30"}', values: 0+0x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="b", controller="pods", le="300"}', values: 0+9x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="b", controller="pods", le="+Inf"}', values: 0+9x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}
  - name: each fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'trimtab_replica_ready{instance="a"}', values: 0+0x60}
      - {series: 'trimtab_build_info{instance="a", job="trimtab"}', values: 1+0x60}
      - {series: 'up{instance="b", job="trimtab"}', values: 0+0x60}
      - {series: 'trimtab_reconciler_ready{instance="a", controller="down"}', values: 0+0x60}
      - {series: 'trimtab_reconciler_serving{instance="a", controller="down"}', values: 0+0x60}
      - {series: 'trimtab_reconciler_ready{instance="a", controller="old"}', values: 0+0x60}
      - {series: 'trimtab_reconciler_serving{instance="a", controller="old"}', values: 1+0x60}
      - {series: 'trimtab_failing_objects{instance="a", controller="failing"}', values: 3+0x60}
      - {series: 'trimtab_reconciler_ready{instance="a", controller="slow"}', values: 1+0x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="a", controller="slow", le="30"}', values: 0+0x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="a", controller="slow", le="300"}', values: 0+9x60}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="a", controller="slow", le="+Inf"}', values: 0+9x60}
    promql_expr_test:
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="TrimtabDown"}', value: 1}
          - {labels: '{alertname="TrimtabReplicaNotReady"}', value: 2}
          - {labels: '{alertname="TrimtabReconcilerNotServing", controller="down"}', value: 1}
          - {labels: '{alertname="TrimtabUpdateRefused", controller="old"}', value: 1}
          - {labels: '{alertname="TrimtabObjectsFailing", controller="failing"}', value: 1}
          - {labels: '{alertname="TrimtabQueueSlow", controller="slow"}', value: 1}
