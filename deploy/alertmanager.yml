# Put your webhook's address on the last line.
route:
  receiver: webhook
  group_by: [alertname, job, learner]
  repeat_interval: 4h
  routes:
    # Critical alerts go out at any hour. A warning that outlasts the quiet hours is sent after them.
    - matchers: ['severity != "critical"']
      mute_time_intervals: [quiet-hours]

time_intervals:
  - name: quiet-hours
    time_intervals:
      - location: Local # this machine's time zone, or a name such as Europe/Oslo
        times:
          - { start_time: "22:00", end_time: "24:00" }
          - { start_time: "00:00", end_time: "07:00" }

receivers:
  - name: webhook
    webhook_configs:
      - url: https://alerts.invalid/owlstream
