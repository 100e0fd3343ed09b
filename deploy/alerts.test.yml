# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: no holder, whatever other sites have
    interval: 1m
    input_series:
      - series: hotlist_role{job="site", instance="a", role="holder"}
        values: 1x4 0x9
      - series: hotlist_role{job="site", instance="a", role="solo"}
        values: 0x14
      - series: hotlist_role{job="other", instance="b", role="holder"}
        values: 1x14
      - series: hotlist_role{job="single", instance="c", role="holder"}
        values: 0x14
      - series: hotlist_role{job="single", instance="c", role="solo"}
        values: 1x14
    alert_rule_test:
      - { eval_time: 5m, alertname: HotlistNoHolder, exp_alerts: [] }
      - eval_time: 7m
        alertname: HotlistNoHolder
        exp_alerts:
          - exp_labels: { severity: critical, job: site }
            exp_annotations:
              summary: No node of site is ranking. Can they reach MySQL?

  - name: two holders, for longer than a rollout
    interval: 1m
    input_series:
      - series: hotlist_role{job="site", instance="a", role="holder"}
        values: 1x14
      - series: hotlist_role{job="site", instance="b", role="holder"}
        values: 1x14
      - series: hotlist_role{job="other", instance="c", role="holder"}
        values: 1x14
    alert_rule_test:
      - { eval_time: 5m, alertname: HotlistSeveralHolders, exp_alerts: [] }
      - eval_time: 11m
        alertname: HotlistSeveralHolders
        exp_alerts:
          - exp_labels: { severity: warning, job: site }
            exp_annotations:
              summary: site has 2 holders. Do its nodes share their settings and Redis?

  - name: Redis is down, which a node that has none does not mind
    interval: 1m
    input_series:
      - series: hotlist_role{job="site", instance="a", role="solo"}
        values: 1x9
      - series: hotlist_up{job="site", instance="a", part="redis"}
        values: 0x9
      - series: hotlist_up{job="site", instance="a", part="mysql"}
        values: 1x9
      - series: hotlist_breaker_open{job="site", instance="a", server="redis"}
        values: 1x9
      - series: hotlist_breaker_open{job="site", instance="a", server="mysql"}
        values: 0 0 0 1 0x5
      - series: hotlist_role{job="single", instance="b", role="solo"}
        values: 1x9
      - series: hotlist_up{job="single", instance="b", part="mysql"}
        values: 1x9
    alert_rule_test:
      - { eval_time: 1m, alertname: HotlistSolo, exp_alerts: [] }
      - { eval_time: 1m, alertname: HotlistPartDown, exp_alerts: [] }
      - eval_time: 5m
        alertname: HotlistSolo
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a, role: solo }
            exp_annotations:
              summary: a cannot use Redis, and scans for itself.
      - eval_time: 5m
        alertname: HotlistPartDown
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a, part: redis }
            exp_annotations:
              summary: redis is down for a.
      - eval_time: 5m
        alertname: HotlistBreakerOpen
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a, server: redis }
            exp_annotations:
              summary: Requests to a go without redis.

  - name: scans fail and the list ages, but one failure is no alert
    interval: 1m
    input_series:
      - series: hotlist_board_age_seconds{job="site", instance="a", board="hot"}
        values: 0+60x10
      - series: hotlist_scans_total{job="site", instance="a", outcome="failed"}
        values: 0+1x10
      - series: hotlist_scans_total{job="site", instance="b", outcome="failed"}
        values: 0 0 1x8
      - series: hotlist_scans_total{job="site", instance="b", outcome="published"}
        values: 0+1x10
    alert_rule_test:
      - { eval_time: 5m, alertname: HotlistOldList, exp_alerts: [] }
      - eval_time: 8m
        alertname: HotlistOldList
        exp_alerts:
          - exp_labels: { severity: critical, job: site, instance: a, board: hot }
            exp_annotations:
              summary: hot on a is 8m 0s old.
      - eval_time: 8m
        alertname: HotlistScansFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a }
            exp_annotations:
              summary: Scans on a fail or are discarded. /status has the last error.

  - name: 503s count by route
    interval: 1m
    input_series:
      - series: hotlist_answers_total{job="site", instance="a", route="/boards", cache="unavailable"}
        values: 0+10x10
      - series: hotlist_answers_total{job="site", instance="a", route="/boards", cache="local"}
        values: 0+90x10
      - series: hotlist_answers_total{job="site", instance="a", route="/ranking", cache="unavailable"}
        values: 0+1x10
      - series: hotlist_answers_total{job="site", instance="a", route="/ranking", cache="local"}
        values: 0+9000x10
    alert_rule_test:
      - eval_time: 8m
        alertname: HotlistUnavailable
        exp_alerts:
          - exp_labels: { severity: critical, job: site, route: /boards }
            exp_annotations:
              summary: 10% of the answers to /boards are 503.

  - name: shedding ends
    interval: 1m
    input_series:
      - series: hotlist_shed_connections_total{job="site", instance="a"}
        values: 0 0 7x10
    alert_rule_test:
      - eval_time: 3m
        alertname: HotlistShedding
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a }
            exp_annotations:
              summary: a refuses connections at its cap. Check its limit on open files.
      - { eval_time: 10m, alertname: HotlistShedding, exp_alerts: [] }

  - name: lag that lasts
    interval: 1m
    input_series:
      - series: hotlist_binlog_lag_seconds{job="site", instance="a"}
        values: 0 60 0 0 30x5
    alert_rule_test:
      - { eval_time: 2m, alertname: HotlistBinlogLag, exp_alerts: [] }
      - eval_time: 7m
        alertname: HotlistBinlogLag
        exp_alerts:
          - exp_labels: { severity: warning, job: site, instance: a }
            exp_annotations:
              summary: Changes reach a 30s late.
