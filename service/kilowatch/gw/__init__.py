"""Gravitational-wave notices, sky maps, hosts, matching and the event store."""
