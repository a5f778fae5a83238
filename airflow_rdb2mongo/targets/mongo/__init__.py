"""MongoDB as the target. All use of its driver is here."""
