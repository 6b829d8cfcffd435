groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        expr: absent(trimtab_replica_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Trimtab replica is ready, or none can be scraped.
          description: Nothing may be reconciled. Look at the pods, their logs and their /readyz.
      - alert: TrimtabReplicaNotReady
        # Without the API server, a replica cannot check who scrapes it either.
        expr: trimtab_replica_ready == 0 or (up == 0 and on (job) max_over_time(trimtab_build_info[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no Lease, cannot list Reconcilers, or cannot be scraped."
          description: Its log says why.
      - alert: TrimtabReconcilerNotServing
        expr: trimtab_reconciler_ready == 0 and trimtab_reconciler_serving == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No revision of {{ $labels.controller }} is running.
          description: "`trimtab status` gives the cause and the remedy."
      - alert: TrimtabUpdateRefused
        expr: trimtab_reconciler_ready == 0 and trimtab_reconciler_serving == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} is running, but not as its spec asks."
          description: "`trimtab status` gives the cause and the remedy."
      - alert: TrimtabObjectsFailing
        expr: trimtab_failing_objects > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.controller }} are failing."
          description: "`trimtab status` and `trimtab logs` say why."
      - alert: TrimtabQueueSlow
        expr: >-
          histogram_quantile(0.9, sum by (controller, le) (
            rate(workqueue_queue_duration_seconds_bucket[10m]) and on (instance, controller) trimtab_reconciler_ready
          )) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects of {{ $labels.controller }} wait over 30 s for a run.
          description: Raise spec.limits.concurrency, or find what makes its runs slow.
