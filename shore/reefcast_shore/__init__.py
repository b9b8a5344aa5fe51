"""The subscriber ashore: the fleet page, the archive and the webhook."""
