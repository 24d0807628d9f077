# promtool test rules alerts.test.yml
# In each test, the instance `bad` must alert and the instance `good` must not.
rule_files: [alerts.yml]
tests:
  - name: BallastDown
    interval: 1m
    input_series:
      - series: up{instance="bad",job="ballast"}
        values: 0x20
      - series: up{instance="good",job="ballast"}
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastDown
        exp_alerts:
          - exp_labels: { instance: bad, job: ballast, severity: critical }
            exp_annotations:
              summary: Ballast on bad does not answer scrapes.

  - name: BallastPoolHasNoServer
    interval: 1m
    input_series:
      - series: ballast_server_state{instance="bad",pool="app",server="a",state="up"}
        values: 0x20
      - series: ballast_server_state{instance="bad",pool="app",server="b",state="up"}
        values: 0x20
      - series: ballast_server_state{instance="good",pool="app",server="a",state="up"}
        values: 1x20
      - series: ballast_server_state{instance="good",pool="app",server="b",state="up"}
        values: 0x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastPoolHasNoServer
        exp_alerts:
          - exp_labels: { instance: bad, pool: app, severity: critical }
            exp_annotations:
              summary: No server of app is up.

  - name: BallastServerDown
    interval: 1m
    input_series:
      - series: ballast_server_up{instance="bad",pool="app",server="b"}
        values: 0x20
      - series: ballast_server_state{instance="bad",pool="app",server="b",state="drained"}
        values: 0x20
      - series: ballast_server_up{instance="good",pool="app",server="b"}
        values: 0x20
      - series: ballast_server_state{instance="good",pool="app",server="b",state="drained"}
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastServerDown
        exp_alerts:
          - exp_labels: { instance: bad, pool: app, server: b, severity: warning }
            exp_annotations:
              summary: app/b fails its health probes.

  - name: BallastManyErrors
    interval: 1m
    input_series:
      - series: ballast_requests_total{instance="bad",pool="app",code="200"}
        values: 0+900x20
      - series: ballast_requests_total{instance="bad",pool="app",code="502"}
        values: 0+100x20
      - series: ballast_requests_total{instance="good",pool="app",code="200"}
        values: 0+900x20
      - series: ballast_requests_total{instance="good",pool="app",code="502"}
        values: 0+9x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastManyErrors
        exp_alerts:
          - exp_labels: { instance: bad, pool: app, severity: critical }
            exp_annotations:
              summary: Over 5% of the requests for app end with a 5xx status.

  - name: BallastServerFailing
    interval: 1m
    input_series:
      - series: ballast_server_requests_total{instance="bad",pool="app",server="b"}
        values: 0+100x20
      - series: ballast_server_failures_total{instance="bad",pool="app",server="b",side="server",cause="server_closed"}
        values: 0+20x20
      - series: ballast_server_failures_total{instance="bad",pool="app",server="b",side="server",cause="stale_connection"}
        values: 0x20
      - series: ballast_server_requests_total{instance="good",pool="app",server="b"}
        values: 0+100x20
      - series: ballast_server_failures_total{instance="good",pool="app",server="b",side="server",cause="server_closed"}
        values: 0+1x20
      - series: ballast_server_failures_total{instance="good",pool="app",server="b",side="server",cause="stale_connection"}
        values: 0+30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastServerFailing
        exp_alerts:
          - exp_labels: { instance: bad, pool: app, server: b, severity: warning }
            exp_annotations:
              summary: Over 10% of the attempts at app/b fail, though retries may hide it.

  - name: BallastPacketLoss
    interval: 1m
    input_series:
      - series: ballast_server_tcp_segments_total{instance="bad",pool="app",server="b"}
        values: 0+1000x20
      - series: ballast_server_tcp_retransmits_total{instance="bad",pool="app",server="b"}
        values: 0+80x20
      - series: ballast_server_tcp_segments_total{instance="good",pool="app",server="b"}
        values: 0+1000x20
      - series: ballast_server_tcp_retransmits_total{instance="good",pool="app",server="b"}
        values: 0+2x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastPacketLoss
        exp_alerts:
          - exp_labels: { instance: bad, pool: app, server: b, severity: warning }
            exp_annotations:
              summary: Over 3% of the packets to app/b are sent again.

  - name: BallastRefusingRequests
    interval: 1m
    input_series:
      - series: ballast_failures_total{instance="bad",side="ballast",cause="queue_full"}
        values: 0+5x20
      - series: ballast_failures_total{instance="good",side="ballast",cause="queue_full"}
        values: 5x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastRefusingRequests
        exp_alerts:
          - exp_labels: { instance: bad, cause: queue_full, severity: critical }
            exp_annotations:
              summary: Ballast itself fails requests, with the cause queue_full.

  - name: BallastWorkersSaturated
    interval: 1m
    input_series:
      - series: ballast_worker_busy_seconds_total{instance="bad",worker="0.0"}
        values: 0+57x20
      - series: ballast_worker_busy_seconds_total{instance="good",worker="0.0"}
        values: 0+30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastWorkersSaturated
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The workers on bad are busy over 85% of the time.

  - name: BallastRestarting
    interval: 1m
    input_series:
      - series: ballast_restarts_total{instance="bad"}
        values: 0x14 1x5
      - series: ballast_restarts_total{instance="good"}
        values: 1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastRestarting
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A serving process on bad died or hung, and was replaced.

  - name: BallastFewDescriptors
    interval: 1m
    input_series:
      - series: ballast_open_fds{instance="bad"}
        values: 950x20
      - series: ballast_max_fds{instance="bad"}
        values: 1024x20
      - series: ballast_open_fds{instance="good"}
        values: 100x20
      - series: ballast_max_fds{instance="good"}
        values: 1024x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastFewDescriptors
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A serving process on bad holds over 90% of its descriptors.

  - name: BallastReloadFailed
    interval: 1m
    input_series:
      - series: ballast_last_reload_successful{instance="bad"}
        values: 0x20
      - series: ballast_last_reload_successful{instance="good"}
        values: 0x3 1x17
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastReloadFailed
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The config in force on bad is not the one in its file.

  - name: BallastCertificateExpiring
    interval: 1m
    input_series:
      - series: ballast_certificate_expiry_timestamp_seconds{instance="bad",name="a.test"}
        values: 259200x20
      - series: ballast_certificate_expiry_timestamp_seconds{instance="good",name="a.test"}
        values: 2592000x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastCertificateExpiring
        exp_alerts:
          - exp_labels: { instance: bad, name: a.test, severity: warning }
            exp_annotations:
              summary: The certificate for a.test expires within a week.

  - name: BallastDroppingLogLines
    interval: 1m
    input_series:
      - series: ballast_log_dropped_lines_total{instance="bad",log="access"}
        values: 0+50x20
      - series: ballast_log_dropped_lines_total{instance="good",log="access"}
        values: 7x20
    alert_rule_test:
      - eval_time: 20m
        alertname: BallastDroppingLogLines
        exp_alerts:
          - exp_labels: { instance: bad, log: access, severity: warning }
            exp_annotations:
              summary: The access log on bad is blocked or full.
