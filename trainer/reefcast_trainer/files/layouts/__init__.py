"""Files whose header is not a plain row. Each is turned into CSV text for the one table reader."""
