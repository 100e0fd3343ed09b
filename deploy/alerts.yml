# Prometheus rules for /metrics on the admin address. Give each site's nodes a job of their own.
groups:
  - name: hotlist
    rules:
      # Solo nodes rank for themselves, and a site with no Redis has no others.
      - alert: HotlistNoHolder
        expr: sum by (job) (hotlist_role{role=~"holder|solo"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node of {{ $labels.job }} is ranking. Can they reach MySQL?

      - alert: HotlistSeveralHolders
        expr: sum by (job) (hotlist_role{role="holder"}) > 1
        # A rollout of new settings has one holder for each fingerprint while it lasts.
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} holders. Do its nodes share their settings and Redis?"

      - alert: HotlistSolo
        expr: hotlist_role{role="solo"} == 1 and on (job, instance) hotlist_up{part="redis"}
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, and scans for itself."

      # Five scans of the default schedule. Raise it for a slower one.
      - alert: HotlistOldList
        expr: hotlist_board_age_seconds > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.board }} on {{ $labels.instance }} is {{ $value | humanizeDuration }} old."

      - alert: HotlistScansFailing
        expr: sum by (job, instance) (increase(hotlist_scans_total{outcome!="published"}[10m])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: Scans on {{ $labels.instance }} fail or are discarded. /status has the last error.

      - alert: HotlistPartDown
        expr: hotlist_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.part }} is down for {{ $labels.instance }}."

      # An average, because a breaker can close for a moment between failures.
      - alert: HotlistBreakerOpen
        expr: avg_over_time(hotlist_breaker_open[2m]) > 0.5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Requests to {{ $labels.instance }} go without {{ $labels.server }}.

      - alert: HotlistUnavailable
        expr: |
          sum by (job, route) (rate(hotlist_answers_total{cache="unavailable"}[5m]))
            / sum by (job, route) (rate(hotlist_answers_total[5m])) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers to {{ $labels.route }} are 503."

      - alert: HotlistShedding
        expr: increase(hotlist_shed_connections_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses connections at its cap. Check its limit on open files."

      - alert: HotlistBinlogLag
        expr: hotlist_binlog_lag_seconds > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Changes reach {{ $labels.instance }} {{ $value | humanizeDuration }} late.
