groups:
  - name: workbench
    rules:
      - alert: LowSuccessRate
        expr: workbench_success_rate < 0.92
        for: 5m
        annotations:
          summary: Fewer than 92% of requests are complete.
      - alert: SlowTasks
        expr: workbench_p95_seconds > 1.5 * workbench_baseline_p95_seconds
        for: 10m
        annotations:
          summary: P95 duration is over 1.5 times the baseline.
      - alert: TokensDoubled
        expr: workbench_tokens_per_task > 2 * workbench_baseline_tokens_per_task
        for: 0m
        annotations:
          summary: A request takes over twice the usual tokens.
      - alert: LoopStopped
        expr: workbench_loops_stopped > 0
        for: 0m
        annotations:
          summary: A guard stopped a loop.
      - alert: ToolsFailing
        expr: workbench_tool_failure_rate > 0.05
        for: 15m
        annotations:
          summary: Over 5% of tool calls fail.
      - alert: AbnormalWrites
        expr: workbench_writes_per_task > 3 * workbench_baseline_writes_per_task
        for: 0m
        annotations:
          summary: A request writes to the blackboard over three times as often as usual.
      - alert: PeopleNeeded
        expr: workbench_waiting > 5
        for: 0m
        annotations:
          summary: More than five tasks wait for a person.
