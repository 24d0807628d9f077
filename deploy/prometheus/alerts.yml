# Alert rules for Ballast. They expect the scrape job to be named `ballast`.
groups:
  - name: ballast
    rules:
      - alert: BallastDown
        expr: up{job="ballast"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Ballast on {{ $labels.instance }} does not answer scrapes."

      - alert: BallastPoolHasNoServer
        expr: sum by (instance, pool) (ballast_server_state{state="up"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No server of {{ $labels.pool }} is up."

      - alert: BallastServerDown
        expr: |
          ballast_server_up == 0
            unless on (instance, pool, server) ballast_server_state{state=~"draining|drained"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.server }} fails its health probes."

      - alert: BallastManyErrors
        expr: |
          sum by (instance, pool) (rate(ballast_requests_total{code=~"5.."}[5m]))
            / sum by (instance, pool) (rate(ballast_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of the requests for {{ $labels.pool }} end with a 5xx status."

      - alert: BallastServerFailing
        expr: |
          sum by (instance, pool, server) (rate(ballast_server_failures_total{side=~"server|network", cause!="stale_connection"}[5m]))
            / sum by (instance, pool, server) (rate(ballast_server_requests_total[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 10% of the attempts at {{ $labels.pool }}/{{ $labels.server }} fail, though retries may hide it."

      - alert: BallastPacketLoss
        expr: |
          sum by (instance, pool, server) (rate(ballast_server_tcp_retransmits_total[5m]))
            / sum by (instance, pool, server) (rate(ballast_server_tcp_segments_total[5m])) > 0.03
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 3% of the packets to {{ $labels.pool }}/{{ $labels.server }} are sent again."

      - alert: BallastRefusingRequests
        expr: sum by (instance, cause) (rate(ballast_failures_total{cause=~"queue_full|queue_timeout|overloaded|local_resources|internal_error"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Ballast itself fails requests, with the cause {{ $labels.cause }}."

      - alert: BallastWorkersSaturated
        expr: avg by (instance) (rate(ballast_worker_busy_seconds_total[5m])) > 0.85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The workers on {{ $labels.instance }} are busy over 85% of the time."

      - alert: BallastRestarting
        expr: increase(ballast_restarts_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A serving process on {{ $labels.instance }} died or hung, and was replaced."

      - alert: BallastFewDescriptors
        expr: ballast_open_fds / (ballast_max_fds > 0) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A serving process on {{ $labels.instance }} holds over 90% of its descriptors."

      - alert: BallastReloadFailed
        expr: ballast_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The config in force on {{ $labels.instance }} is not the one in its file."

      - alert: BallastCertificateExpiring
        expr: ballast_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The certificate for {{ $labels.name }} expires within a week."

      - alert: BallastDroppingLogLines
        expr: rate(ballast_log_dropped_lines_total[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.log }} log on {{ $labels.instance }} is blocked or full."
