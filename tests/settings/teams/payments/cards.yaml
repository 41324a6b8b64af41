policies:
  - {group: cards, topic: ^audit$, objective: 1h}
  - group: cards
    objective: 30s
    labels:
      tier: gold
