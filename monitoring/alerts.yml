# Prometheus alert rules for mahalanobis-service. Every replica reports every stream, so those rules take the maximum.
groups:
  - name: mahal
    rules:
      - alert: MahalEpisodeOpen
        expr: max by (model, stream) (mahal_stream_in_episode) == 1
        labels:
          severity: warning
        annotations:
          summary: "Stream {{ $labels.stream }} of {{ $labels.model }} is in an episode."
          description: "GET /api/v1/models/{{ $labels.model }}/streams says since when, and why."

      # Raise the 15 minutes for streams that send less often.
      - alert: MahalStreamSilent
        expr: time() - max by (model, stream) (mahal_stream_last_batch_timestamp_seconds) > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "Stream {{ $labels.stream }} of {{ $labels.model }} has had no batch for 15 minutes."
          description: "Check its sender. If the stream is no longer used, delete it."

      # The 20 flags keep chance from raising it on a few rows.
      - alert: MahalFlagRateHigh
        expr: >-
          sum by (model) (increase(mahal_model_rows_flagged_total[1h]))
          > 3 * sum by (model) (increase(mahal_model_flags_expected_total[1h])) + 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} flags over three times the share of rows that its alpha allows for."
          description: "Send a recent batch to its drift route, to see what moved."

      # A series flags fewer rows than alpha for long stretches, so this waits for a day and 100 expected flags.
      - alert: MahalFlagRateLow
        expr: >-
          10 * sum by (model) (increase(mahal_model_rows_flagged_total[1d])) + 100
          < sum by (model) (increase(mahal_model_flags_expected_total[1d]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} flags under a tenth of the share of rows that its alpha allows for."
          description: "A feature may be empty or stuck. Send a recent batch to its drift route."

      - alert: MahalErrors
        expr: >-
          sum by (job) (rate(mahal_requests_total{status=~"5.."}[5m]))
          > 0.01 * sum by (job) (rate(mahal_requests_total[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Over 1% of the requests fail with a status from 500 up."
          description: "The service's log has the problem code of each."

      # Without a scrape, the rules above fall silent too.
      - alert: MahalDown
        expr: max by (job) (up{job="mahal"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot scrape the service."
          description: "Check that it runs, and that both have the same MAHAL_METRICS_KEY."
