"""Packets and tables to columns, and vetting."""
