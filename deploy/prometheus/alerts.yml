# The alerts of docs/reference/operations.md. List this file under `rule_files` in Prometheus's configuration.
# They assume a scrape at least once a minute.
groups:
  - name: interrupt-bridge
    rules:
      - alert: BridgeNoWorker
        expr: absent(bridge_lag)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker reports, so prompts may go unseen"
      - alert: BridgeBehind
        expr: max by (stream) (bridge_lag) > 1000
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} has over 1,000 events that are not applied"
      - alert: BridgePromptWaitsLong
        # Put your own response time here.
        expr: max by (stream) (bridge_oldest_pending_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: "A prompt on stream {{ $labels.stream }} has waited for over 30 minutes"
      - alert: BridgeDeadLetters
        expr: max by (stream) (bridge_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has dead letters, and a person may be waiting behind one"
      - alert: BridgeHistoryCut
        expr: max by (stream) (delta(bridge_history_cut[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records left the history of stream {{ $labels.stream }} for lack of room"
      - alert: BridgeEventsLost
        expr: sum by (stream) (increase(bridge_lost_events_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events of stream {{ $labels.stream }} were trimmed before they were read"
      - alert: BridgeIdsAhead
        expr: max by (stream) (bridge_input_ahead_seconds) > 1
        labels: {severity: warning}
        annotations:
          summary: "The ids of stream {{ $labels.stream }} are ahead of Redis's clock"
      - alert: BridgeStreamRecreated
        expr: sum by (stream) (increase(bridge_stream_recreated_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} was deleted, and its unread events are lost"
      - alert: BridgePublishRefused
        expr: sum by (stream) (increase(bridge_publish_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis refuses to publish the updates of stream {{ $labels.stream }}: check the ACL's channels"
      - alert: BridgeWorkerFailing
        expr: sum by (stream) (increase(bridge_failures_total[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Work on stream {{ $labels.stream }} keeps failing"
      - alert: BridgeRuntimeOffline
        # Give each runtime's connectors a job of their own, or the target label `runtime`.
        expr: sum by (job, runtime) (bridge_connector_active) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No connector of job {{ $labels.job }} is connected to its runtime"
      - alert: BridgeConnectorBuffering
        expr: min_over_time(bridge_connector_buffered[3m]) > 0 and delta(bridge_connector_buffered[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A connector of job {{ $labels.job }} has ever more events that wait for Redis"
      - alert: BridgeConnectorProblems
        expr: bridge_connector_problems > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A connector of job {{ $labels.job }} has a problem, which `status` names"
      - alert: BridgeRequestsNotShown
        expr: increase(bridge_connector_not_shown_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An agent of job {{ $labels.job }} made a request that the bridge cannot show"
      - alert: BridgeNotificationsBehind
        expr: min_over_time(bridge_notify_lag[3m]) > 0 and delta(bridge_notify_lag[3m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Target {{ $labels.target }} falls ever further behind"
      - alert: BridgeNotificationsGivenUp
        expr: sum by (stream, target) (increase(bridge_notify_given_up_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A message to target {{ $labels.target }} was given up"
      - alert: BridgeNotificationsMissed
        expr: sum by (stream, target) (increase(bridge_notify_gaps_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Target {{ $labels.target }} has missed updates that left the log"
      - alert: BridgeWrongTokens
        expr: sum by (job) (increase(bridge_gateway_refused_total{status="401"}[3m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gateway of job {{ $labels.job }} keeps refusing a wrong token"
