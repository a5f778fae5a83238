"""What the commands share: cutting tables into chunks, taking them through the phases, and ending a pass."""
