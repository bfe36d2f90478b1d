"""Kilowatch finds kilonovae in a telescope's alert stream."""
