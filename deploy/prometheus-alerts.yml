# Example rules for the /metrics of `edge-uatr fleet`. Name this file under rule_files in prometheus.yml.
groups:
  - name: edge-uatr
    rules:
      - alert: FleetNotReceiving
        expr: uatr_fleet_receiving == 0 or absent(uatr_fleet_receiving)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The fleet is down, or cannot reach its broker." }

      - alert: FleetInTrouble
        expr: uatr_fleet_problems > 0 or uatr_fleet_history_damaged > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "An AIS feed or an alert's destination is failing, or the history was damaged. See the page." }

      - alert: PassageWithoutAis
        expr: uatr_passages_without_ais > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }} heard a ship with no AIS in the last hour." }

      # For a type of your choice:
      # - alert: TankerPassed
      #   expr: increase(uatr_passages_total{label="tanker"}[15m]) > 0

      - alert: NodeSilent
        expr: uatr_node_up == 0
        for: 15m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.node }} is silent." }

      - alert: NodeDeaf
        expr: uatr_node_problem{problem="deaf"} == 1
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.node }} cannot hear." }

      - alert: NodeInTrouble
        expr: uatr_node_problem{problem!~"silent|deaf"} == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }}: {{ $labels.problem }}." }

      - alert: NodeLosingAudio
        expr: sum by (node) (increase(uatr_audio_seconds_total{fate!="heard"}[6h])) > 600
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }} missed over 10 minutes of audio in 6 hours." }

      - alert: NodeLosingMessages
        expr: increase(uatr_messages_lost_total[6h]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.node }} had messages {{ $labels.fate }}." }
