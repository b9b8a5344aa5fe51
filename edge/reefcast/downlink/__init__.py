"""Signed commands from the shore. docs/downlink.md gives the protocol and its reasons."""
