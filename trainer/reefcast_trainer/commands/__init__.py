"""The work behind the workstation's commands."""
