# promtool test rules deploy/alerts_test.yml
# Each figure is healthy for five minutes, and then is not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: workbench_success_rate, values: 0.95x4 0.8x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: LowSuccessRate, exp_alerts: []}
      - eval_time: 10m
        alertname: LowSuccessRate
        exp_alerts:
          - exp_annotations:
              summary: Fewer than 92% of requests are complete.
  - interval: 1m
    input_series:
      - {series: workbench_p95_seconds, values: 140x4 160x20}
      - {series: workbench_baseline_p95_seconds, values: 100x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: SlowTasks, exp_alerts: []}
      - eval_time: 15m
        alertname: SlowTasks
        exp_alerts:
          - exp_annotations:
              summary: P95 duration is over 1.5 times the baseline.
  - interval: 1m
    input_series:
      - {series: workbench_tokens_per_task, values: 190x4 210x20}
      - {series: workbench_baseline_tokens_per_task, values: 100x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: TokensDoubled, exp_alerts: []}
      - eval_time: 5m
        alertname: TokensDoubled
        exp_alerts:
          - exp_annotations:
              summary: A request takes over twice the usual tokens.
  - interval: 1m
    input_series:
      - {series: workbench_loops_stopped, values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: LoopStopped, exp_alerts: []}
      - eval_time: 5m
        alertname: LoopStopped
        exp_alerts:
          - exp_annotations:
              summary: A guard stopped a loop.
  - interval: 1m
    input_series:
      - {series: workbench_tool_failure_rate, values: 0.04x4 0.06x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: ToolsFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: ToolsFailing
        exp_alerts:
          - exp_annotations:
              summary: Over 5% of tool calls fail.
  - interval: 1m
    input_series:
      - {series: workbench_writes_per_task, values: 290x4 310x20}
      - {series: workbench_baseline_writes_per_task, values: 100x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: AbnormalWrites, exp_alerts: []}
      - eval_time: 5m
        alertname: AbnormalWrites
        exp_alerts:
          - exp_annotations:
              summary: A request writes to the blackboard over three times as often as usual.
  - interval: 1m
    input_series:
      - {series: workbench_waiting, values: 5x4 6x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: PeopleNeeded, exp_alerts: []}
      - eval_time: 5m
        alertname: PeopleNeeded
        exp_alerts:
          - exp_annotations:
              summary: More than five tasks wait for a person.
