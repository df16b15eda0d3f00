"""Statuses and kubelet messages that another program quotes, such as a CI runner or a workflow engine."""
