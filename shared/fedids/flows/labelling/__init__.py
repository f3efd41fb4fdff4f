"""Labels for sensors' flows, from Suricata's alerts or from rules of addresses and periods."""
