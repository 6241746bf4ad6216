"""Run untrusted code confined, or not at all."""
