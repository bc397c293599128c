"""What the commands, the gateway and other programs use to follow and answer interrupts."""
