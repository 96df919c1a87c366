groups:
  - name: aislemap
    rules:
      - alert: AislemapDependencyDown
        expr: min by (namespace, dependency) (aislemap_dependency_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A server cannot use its {{ $labels.dependency }}: run `aislemap status`."}
      - alert: AislemapNoRecentRun
        expr: time() - max by (namespace) (aislemap_last_run_timestamp_seconds) > 26 * 3600
        for: 1h
        labels: {severity: warning}
        annotations: {summary: No labelling run has ended for over a day.}
      - alert: AislemapRunHadFailures
        expr: max by (namespace) (aislemap_last_run_failed_files) > 0
        labels: {severity: warning}
        annotations: {summary: "The last run could not read some files: see `aislemap events runs`."}
      - alert: AislemapDataIsStale
        expr: time() - max by (namespace) (aislemap_newest_event_timestamp_seconds) > 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: The newest event is over three days old.}
      - alert: AislemapNoRecentPurge
        expr: time() - max by (namespace) (aislemap_last_purge_timestamp_seconds) > 2 * 86400
        for: 1d
        labels: {severity: critical}
        annotations: {summary: Erased subscribers and expired events have not been purged for over two days.}
      - alert: AislemapCertificateExpires
        expr: min by (namespace) (aislemap_certificate_expiry_timestamp_seconds > 0) - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate has under 30 days left: renew with `aislemap certs`."}
      - alert: AislemapCallsFail
        expr: sum by (namespace, method) (rate(aislemap_calls_total{code=~"INTERNAL|UNAVAILABLE"}[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls to {{ $labels.method }} keep failing."}
      - alert: AislemapOverloaded
        expr: sum by (namespace) (rate(aislemap_calls_refused_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Servers turn calls away: add replicas."}
