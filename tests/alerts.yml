# Cases for `promtool test rules`. Each checks which alerts fire, by the series that Prometheus keeps of them.
rule_files:
  - ../monitoring/alerts.yml

tests:
  - name: Two replicas raise one alert for an episode, until it closes
    interval: 1m
    input_series:
      - {series: 'mahal_stream_in_episode{model="m", stream="s", instance="a"}', values: 0 1 1 0}
      - {series: 'mahal_stream_in_episode{model="m", stream="s", instance="b"}', values: 0 1 1 0}
    promql_expr_test:
      - {expr: 'count by (alertname, stream) (ALERTS{alertstate="firing"})', eval_time: 0m, exp_samples: []}
      - expr: &firing count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="MahalEpisodeOpen", model="m"}', value: 1}]
      - {expr: *firing, eval_time: 3m, exp_samples: []}

  - name: Only the stream that has stopped is silent
    interval: 1m
    input_series:
      - {series: 'mahal_stream_last_batch_timestamp_seconds{model="stopped", stream="s"}', values: 0x30}
      - {series: 'mahal_stream_last_batch_timestamp_seconds{model="sending", stream="s"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="MahalStreamSilent", model="stopped"}', value: 1}]}

  - name: A flag rate is compared with the model's own alpha, and a few flags are chance
    interval: 1m
    input_series:
      - {series: 'mahal_model_flags_expected_total{model="usual"}', values: 0+25x60}
      - {series: 'mahal_model_rows_flagged_total{model="usual"}', values: 0+30x60}
      - {series: 'mahal_model_flags_expected_total{model="high"}', values: 0+1x60}
      - {series: 'mahal_model_rows_flagged_total{model="high"}', values: 0+30x60}
      - {series: 'mahal_model_flags_expected_total{model="low"}', values: 0+25x60}
      - {series: 'mahal_model_rows_flagged_total{model="low"}', values: 0x60}
      - {series: 'mahal_model_flags_expected_total{model="few"}', values: 0+0.001x60}
      - {series: 'mahal_model_rows_flagged_total{model="few"}', values: 0x30 3x29}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MahalFlagRateHigh", model="high"}', value: 1}
          - {labels: '{alertname="MahalFlagRateLow", model="low"}', value: 1}

  - name: The service's errors count, and the callers' do not
    interval: 1m
    input_series:
      - {series: 'mahal_requests_total{job="mahal", status="200"}', values: 0+100x40}
      - {series: 'mahal_requests_total{job="mahal", status="422"}', values: 0+50x40}
      - {series: 'mahal_requests_total{job="mahal", status="503"}', values: 0x20 5+5x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="MahalErrors"}', value: 1}]}

  - name: The service is down when no replica answers
    interval: 1m
    input_series:
      - {series: 'up{job="mahal", instance="a"}', values: 0x23}
      - {series: 'up{job="mahal", instance="b"}', values: 1x10 0x12}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="MahalDown"}', value: 1}]}
