rules:
  - {label: scan, source: 10.0.0.66, target: 10.0.0.5, start: '2026-01-05T09:23:19.999+00:00', end: '2026-01-05T09:23:29.001+00:00', reason: 'marked true: 60 probes to 60 ports in 9 s, 100% unanswered or refused', incident: acbe4c6db376}
  - {label: benign, source: 10.0.0.10, target: 185.7.7.7, port: 8443, start: '2026-01-05T08:05:19.276+00:00', reason: our own agent, incident: 88191d77b7d4}
