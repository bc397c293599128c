"""How a prompt reads as text, so that a person sees all that they approve."""
