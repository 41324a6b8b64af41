policies:
  - {group: nightly, objective: 26h, alerts: late}
