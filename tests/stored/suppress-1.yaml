rules:
  - {verdict: c2, source: 10.0.0.10, target: 185.7.7.7, port: 8443, reason: our own agent, incident: 88191d77b7d4}
