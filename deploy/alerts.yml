# Prometheus alert rules for DIR/state/metrics.prom. Link that file into node_exporter's textfile directory.
groups:
  - name: seamline
    rules:
      - alert: SeamlineFailed
        expr: seamline_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.run }} has failed. `seamline status` gives the cause."
      - alert: SeamlineSilent
        expr: >-
          (time() - seamline_updated_timestamp_seconds > 600)
          and on (run) (seamline_state{state="running"} == 1)
        labels: {severity: critical}
        annotations:
          summary: "The supervisor of {{ $labels.run }} has written nothing for ten minutes."
      - alert: SeamlineAlarm
        expr: seamline_alarm == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.run }} has raised {{ $labels.alarm }}."
      - alert: SeamlineBudgetOpen
        expr: abs(seamline_budget{line="heat_unexplained"}) > 0.001
        labels: {severity: warning}
        annotations:
          summary: "The heat budget of {{ $labels.member }} of {{ $labels.run }} does not close."
      - alert: SeamlineOceanWaits
        expr: seamline_ocean_waiting_share > 0.05 and on (run, member) seamline_state{state="running"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The ocean of {{ $labels.member }} of {{ $labels.run }} waits for its fluxes."
