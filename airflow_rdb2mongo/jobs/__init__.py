"""One package a command. The command line and the operators call these."""
