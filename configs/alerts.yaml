# Example Prometheus rules. They expect a scrape job named camtuner, as in docs/how-to/page.md.
groups:
  - name: camtuner
    rules:
      - alert: CamtunerDown
        expr: up{job="camtuner"} == 0
        for: 5m
        annotations:
          summary: camtuner does not answer. Run `camtuner status` to see whether a camera is still to be restored.
      - alert: CamtunerDownWithCameraTuned
        # A dead daemon's metrics go stale, so this looks back for the last that it reported.
        expr: last_over_time(camtuner_camera_tuned[7d]) == 1 and on (job, instance) up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "camtuner is down, and {{ $labels.camera }} was tuned when last seen. Run `camtuner restore`."
      - alert: CameraFailing
        expr: camtuner_camera_up == 0
        for: 5m
        annotations:
          summary: "{{ $labels.camera }} is not being tuned. `camtuner status` says why."
      - alert: CameraLeftTuned
        expr: camtuner_camera_up == 0 and camtuner_camera_tuned == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.camera }} has tuned settings that cannot be checked or taken back."
      - alert: CameraPausedForADay
        expr: camtuner_camera_paused == 1
        for: 24h
        annotations:
          summary: "{{ $labels.camera }} is still paused. `camtuner resume` ends that."
      - alert: ChangesKeepFailing
        expr: increase(camtuner_journal_entries_total{kind="undo"}[24h]) > 20
        annotations:
          summary: "Many changes to {{ $labels.camera }} are undone. Try a higher `settle_s`."
